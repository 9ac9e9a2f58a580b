#include <cmath>

#include "ops/indices.h"
#include "ops/numerics.h"

namespace torch_tpu::ops {
namespace {

// Each window ends at its own element and reaches back to the start. XLA rewrites this form into a tree.
Value scan(Value x, Value identity, int64_t axis, const Combiner& combine) {
  if (x.numel() == 0 || x.size(axis) == 1) {
    return x;
  }
  const Window window{.sizes = with_size(Dims(x.rank(), 1), axis, x.size(axis)),
                      .low = with_size(Dims(x.rank(), 0), axis, x.size(axis) - 1)};
  return reduce_window(x, identity, window, combine);
}

Value scan(Value x, int64_t axis, Merge merge) { return scan(x, merge_identity(x, merge), axis, combiner(merge)); }

Value terms_of(Call& call, Value x) { return widen(convert_rounding(at_least_vector(x), call.result().dtype)); }

Value cumsum(Call& call, Value x, int64_t dim) {
  const int64_t axis = wrap_axis(dim, x.rank());
  const bool counts = x.dtype() == DType::kBool && is_integer(call.result().dtype);
  return running_sum(counts ? convert(at_least_vector(x), index_type(x.numel())) : terms_of(call, x), axis);
}

Value logcumsumexp(Value x, int64_t dim) {
  TORCH_CHECK_NOT_IMPLEMENTED(is_inexact(x.dtype()), "logcumsumexp is not implemented for ", torch_name(x.dtype()));
  const Value terms = widen(at_least_vector(x));
  const Value totals = scan(terms, scalar_like(terms, -INFINITY), wrap_axis(dim, x.rank()), log_add_exp);
  return reshape(convert(totals, x.dtype()), x.dims());
}

// Two scans, because XLA's tree rewrite crashes on one over values and positions of different dtypes.
template <Merge Which>
Values running_extreme(Call& call, Value self, int64_t dim) {
  const int64_t axis = wrap_axis(dim, self.rank());
  // Were `x` computed twice, in two fusions, it might not equal itself.
  const Value x = barrier({at_least_vector(self)})[0];
  const Value best = scan(x, axis, Which);
  const Value records = where((x == best) | is_nan(x), positions(call.builder(), x.dims(), axis), 0);
  return {reshape(best, self.dims()), reshape(convert(running_maximum(records, axis), DType::kS64), self.dims())};
}

}  // namespace

Value running_sum(Value x, int64_t axis) { return scan(x, axis, Merge::kSum); }

Value running_maximum(Value x, int64_t axis) { return scan(x, axis, Merge::kMaximum); }

TPU_OPS(scans) {
  define("cumsum", lowering<cumsum>);
  define("cumprod", [](Call& call, Value x, int64_t dim) {
    return scan(terms_of(call, x), wrap_axis(dim, x.rank()), Merge::kProduct);
  });
  define("_logcumsumexp", lowering<logcumsumexp>);
  define("cummax", lowering<running_extreme<Merge::kMaximum>>);
  define("cummin", lowering<running_extreme<Merge::kMinimum>>);
}

}  // namespace torch_tpu::ops
