// Comparisons, the selections that follow from them, and logic.

#include "ops/define.h"
#include "ops/numerics.h"

namespace torch_tpu::ops {
namespace {

template <class Lowering>
void comparison(const std::string& name, Lowering compare) {
  pointwise((name + ".Tensor").c_str(), compare);
  pointwise((name + ".Scalar").c_str(), compare);
}

Value truth(Value x) { return convert(x, DType::kBool); }

Value clamp_between(Value x, Value low, Value high) {
  const Value raised = low.defined() ? maximum(x, low) : x;
  return high.defined() ? minimum(raised, high) : raised;
}

Value larger(Value a, Value b) { return maximum(a, b); }
Value smaller(Value a, Value b) { return minimum(a, b); }

Value choose(Value condition, Value if_true, Value if_false) {
  TORCH_CHECK(condition.dtype() == DType::kBool || condition.dtype() == DType::kU8,
              "where expected condition to be a boolean tensor, but got a tensor with dtype ",
              torch_name(condition.dtype()));
  return where(truth(condition), if_true, if_false);
}

Value masked_fill(Value x, Value mask, Value filler) {
  TORCH_CHECK(mask.dtype() == DType::kBool, "masked_fill_ only supports boolean masks, but got mask with dtype ",
              torch_name(mask.dtype()));
  TORCH_CHECK(filler.rank() == 0, "masked_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
              filler.rank(), " dimension(s).");
  TORCH_CHECK(is_complex(x.dtype()) || !is_complex(filler.dtype()), "value cannot be converted to type ",
              torch_name(x.dtype()), " without overflow");
  return where(mask, convert(filler, x.dtype()), x);
}

Value shift_left(Value x, Value count) { return x << count; }
Value shift_right(Value x, Value count) { return x >> count; }

}  // namespace

TPU_OPS(comparisons) {
  comparison("eq", [](Value a, Value b) { return a == b; });
  comparison("ne", [](Value a, Value b) { return a != b; });
  comparison("lt", [](Value a, Value b) { return a < b; });
  comparison("le", [](Value a, Value b) { return a <= b; });
  comparison("gt", [](Value a, Value b) { return a > b; });
  comparison("ge", [](Value a, Value b) { return a >= b; });
  pointwise("isnan", lowering<is_nan>).gives(Gives::kBool);
  pointwise("isinf", lowering<is_infinite>).gives(Gives::kBool);
  pointwise("isposinf", [](Value x) { return is_infinite(x) & (x > 0); });
  pointwise("isneginf", [](Value x) { return is_infinite(x) & (x < 0); });

  pointwise("maximum", lowering<larger>);
  pointwise("minimum", lowering<smaller>);
  pointwise("fmax", [](Value a, Value b) { return where(is_nan(b) | (a >= b), a, b); });
  pointwise("fmin", [](Value a, Value b) { return where(is_nan(b) | (a <= b), a, b); });
  pointwise("clamp", lowering<clamp_between>);
  pointwise("clamp.Tensor", lowering<clamp_between>);
  pointwise("clamp_min", lowering<larger>);
  pointwise("clamp_min.Tensor", lowering<larger>);
  pointwise("clamp_max", lowering<smaller>);
  pointwise("clamp_max.Tensor", lowering<smaller>);
  pointwise("heaviside", [](Value x, Value at_zero) { return where(x == 0, at_zero, convert(x > 0, x.dtype())); });
  pointwise("where.self", lowering<choose>).raw(0);
  define("masked_fill.Tensor", lowering<masked_fill>).guarded();
  define("masked_fill.Scalar", lowering<masked_fill>).guarded().validate([](const Arguments& arguments) {
    check_fits(arguments.number(2), arguments.dtype(0));
  });

  pointwise("logical_not", [](Value x) { return ~truth(x); }).gives(Gives::kBool);
  pointwise("logical_and", [](Value a, Value b) { return truth(a) & truth(b); }).gives(Gives::kBool);
  pointwise("logical_or", [](Value a, Value b) { return truth(a) | truth(b); }).gives(Gives::kBool);
  pointwise("logical_xor", [](Value a, Value b) { return truth(a) ^ truth(b); }).gives(Gives::kBool);
  pointwise("bitwise_not", [](Value x) { return ~x; });
  pointwise("bitwise_and.Tensor", [](Value a, Value b) { return a & b; });
  pointwise("bitwise_or.Tensor", [](Value a, Value b) { return a | b; });
  pointwise("bitwise_xor.Tensor", [](Value a, Value b) { return a ^ b; });
  for (const char* name : {"bitwise_left_shift.Tensor", "__lshift__.Tensor", "__lshift__.Scalar"}) {
    pointwise(name, lowering<shift_left>);
  }
  for (const char* name : {"bitwise_right_shift.Tensor", "__rshift__.Tensor", "__rshift__.Scalar"}) {
    pointwise(name, lowering<shift_right>);
  }
}

}  // namespace torch_tpu::ops
