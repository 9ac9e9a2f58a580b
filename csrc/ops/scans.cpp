#include <cmath>

#include "ops/indices.h"
#include "ops/numerics.h"

namespace torch_tpu::ops {
namespace {

// Each window ends at its own element and reaches back to the start. XLA rewrites this form into a tree.
Values scan(const Values& inputs, const Values& identity, int64_t axis, const RegionBody& body) {
  const Value x = inputs[0];
  if (x.numel() == 0 || x.size(axis) == 1) {
    return inputs;
  }
  const Window window{.sizes = with_size(Dims(x.rank(), 1), axis, x.size(axis)),
                      .low = with_size(Dims(x.rank(), 0), axis, x.size(axis) - 1)};
  return reduce_window(inputs, identity, window, body);
}

Value scan(Value x, double identity, int64_t axis, const Combiner& combine) {
  return scan({x}, {scalar_like(x, identity)}, axis, [&](const Values& v) { return Values{combine(v[0], v[1])}; })[0];
}

Value terms_of(Call& call, Value x) { return widen(convert_rounding(at_least_vector(x), call.result().dtype)); }

Value cumsum(Call& call, Value x, int64_t dim) {
  const int64_t axis = wrap_axis(dim, x.rank());
  const bool counts = x.dtype() == DType::kBool && is_integer(call.result().dtype);
  return running_sum(counts ? convert(at_least_vector(x), index_type(x.numel())) : terms_of(call, x), axis);
}

Value logcumsumexp(Value x, int64_t dim) {
  TORCH_CHECK_NOT_IMPLEMENTED(is_inexact(x.dtype()), "logcumsumexp is not implemented for ", torch_name(x.dtype()));
  const Value totals = scan(widen(at_least_vector(x)), -INFINITY, wrap_axis(dim, x.rank()), log_add_exp);
  return reshape(convert(totals, x.dtype()), x.dims());
}

template <Extreme Which>
Values running_extreme(Call& call, Value self, int64_t dim) {
  const int64_t axis = wrap_axis(dim, self.rank());
  const Value x = at_least_vector(self);
  const Value position = positions(call.builder(), x.dims(), axis);
  const Values best =
      scan({x, position}, extreme_identity(x, position, Which, Tie::kLast), axis, keep_extreme(Which, Tie::kLast));
  return {reshape(best[0], self.dims()), reshape(convert(best[1], DType::kS64), self.dims())};
}

}  // namespace

Value running_sum(Value x, int64_t axis) {
  return scan(x, 0, axis, [](Value a, Value b) { return a + b; });
}

Value running_maximum(Value x, int64_t axis) {
  return scan({x}, {lowest(x.builder(), x.dtype())}, axis,
              [](const Values& v) { return Values{maximum(v[0], v[1])}; })[0];
}

TPU_OPS(scans) {
  define("cumsum", lowering<cumsum>);
  define("cumprod", [](Call& call, Value x, int64_t dim) {
    return scan(terms_of(call, x), 1, wrap_axis(dim, x.rank()), [](Value a, Value b) { return a * b; });
  });
  define("_logcumsumexp", lowering<logcumsumexp>);
  define("cummax", lowering<running_extreme<Extreme::kLargest>>);
  define("cummin", lowering<running_extreme<Extreme::kSmallest>>);
}

}  // namespace torch_tpu::ops
