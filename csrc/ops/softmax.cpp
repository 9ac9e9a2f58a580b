#include "ops/layers.h"

namespace torch_tpu::ops {
namespace {

Value softmax_over(Value x, const Dims& axes) {
  const Value powers = exp(x - spread_over(amax(x, axes), x, axes));
  return powers / spread_over(sum(powers, axes), x, axes);
}

// A row that holds nothing but -inf gives zeros.
Value safe_softmax_over(Value x, const Dims& axes) {
  const Value largest = amax(x, axes);
  const Value is_blank = largest == -kInfinity;
  const Value powers = exp(x - spread_over(where(is_blank, 0, largest), x, axes));
  return powers / spread_over(where(is_blank, 1, sum(powers, axes)), x, axes);
}

Value softmax_gradient(Value grad, Value output, const Dims& axes) {
  return output * (grad - spread_over(sum(grad * output, axes), grad, axes));
}

Value log_softmax(Value self, int64_t dim) {
  floating(self);
  const Dims axes = reduction_axes({dim}, self.rank());
  const Value x = widen(self);
  const Value shifted = x - spread_over(amax(x, axes), x, axes);
  return shifted - spread_over(log(sum(exp(shifted), axes)), x, axes);
}

Value log_softmax_backward(Value grad_output, Value output, int64_t dim) {
  check_gradient_shape(grad_output, output.dims());
  const Dims axes = reduction_axes({dim}, output.rank());
  const Value grad = widen(grad_output);
  return grad - exp(convert(output, grad.dtype())) * spread_over(sum(grad, axes), grad, axes);
}

// Type 0 hides keys from queries, type 1 hides keys from a sequence, and type 2 has the input's shape.
Value masked_softmax(Value self, Value mask, std::optional<int64_t> dim, std::optional<int64_t> mask_type) {
  floating(self);
  TORCH_CHECK(mask.dtype() == DType::kBool, "Mask should be a boolean tensor");
  if (mask.rank() == 2 && self.rank() == 4) {
    mask = broadcast_in_dim(mask, self.dims(), {mask_type == 1 ? 0 : 2, 3});
  }
  TORCH_CHECK(mask.dims() == self.dims(), "Mask shape should match input. mask: ", to_string(mask.dims()),
              " input: ", to_string(self.dims()));
  const Dims axes = reduction_axes({dim.value_or(-1)}, self.rank());
  return convert(softmax_over(where(mask, -kInfinity, widen(self)), axes), self.dtype());
}

}  // namespace

TPU_OPS(softmax) {
  define("_softmax",
         [](Value x, int64_t dim) { return softmax_over(widen(floating(x)), reduction_axes({dim}, x.rank())); });
  define("_softmax_backward_data", [](Value grad_output, Value output, int64_t dim) {
    check_gradient_shape(grad_output, output.dims());
    const Value grad = widen(grad_output);
    return softmax_gradient(grad, convert(output, grad.dtype()), reduction_axes({dim}, output.rank()));
  });
  define("_safe_softmax", [](Value self, int64_t dim, std::optional<DType> dtype) {
    const Value x = convert_rounding(self, dtype.value_or(self.dtype()));
    return convert(safe_softmax_over(widen(floating(x)), reduction_axes({dim}, x.rank())), x.dtype());
  });
  define("_log_softmax", lowering<log_softmax>);
  define("_log_softmax_backward_data", lowering<log_softmax_backward>);
  define("_masked_softmax", lowering<masked_softmax>);
  define("_masked_softmax_backward", [](Value grad, Value output, Value mask, std::optional<int64_t> dim) {
    check_gradient_shape(grad, output.dims());
    const Dims axes = reduction_axes({dim.value_or(-1)}, output.rank());
    const Value visible = softmax_gradient(where(mask, 0, widen(grad)), where(mask, 0, widen(output)), axes);
    return convert(visible, grad.dtype());
  });
}

}  // namespace torch_tpu::ops
