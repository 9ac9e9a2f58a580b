#include "ops/indices.h"

namespace torch_tpu::ops {
namespace {

Value add(Value a, Value b) { return a + b; }

Value embedding(Call& call, Value weight, Value indices) {
  TORCH_CHECK(weight.rank() == 2, "'weight' must be 2-D");
  check_index_dtype("embedding", indices);
  return take(weight, checked_indices(call, indices, weight.size(0)), 0);
}

// How often each of `count` rows is named.
Value frequencies(Value rows, int64_t count) {
  return put(full(rows.builder(), {rows.dtype(), {count}}, 0), rows, full_like(rows, 1), 0, add);
}

// Adds each gradient to its row of a table of zeros.
Value table_gradient(Value gradients, Value rows, int64_t count, int64_t padding_row, bool scale_by_frequency) {
  if (padding_row >= 0) {
    rows = where(rows == padding_row, count, rows);
  }
  const Value zeros = full(rows.builder(), {gradients.dtype(), {count, gradients.size(-1)}}, 0);
  const Value table = put(zeros, rows, gradients, 0, add);
  return scale_by_frequency ? table / unsqueeze(convert(maximum(frequencies(rows, count), 1), table.dtype()), 1)
                            : table;
}

Value embedding_backward(Call& call, Value grad, Value indices, int64_t count, int64_t padding_row,
                         bool scale_by_frequency) {
  check_index_dtype("embedding_backward", indices);
  const Value gradients = reshape(widen(grad), join(indices.dims(), {grad.size(-1)}));
  const Value rows = checked_indices(call, indices, count);
  return convert(table_gradient(gradients, rows, count, padding_row, scale_by_frequency), grad.dtype());
}

Value embedding_renorm(Call& call, Value weight, Value indices, double limit, double p) {
  TORCH_CHECK(weight.rank() == 2, "'weight' must be 2-D");
  check_index_dtype("embedding_renorm_", indices);
  const Value rows = checked_indices(call, flattened(indices), weight.size(0), Negatives::kWrapped);
  const Value used = widen(take(weight, rows, 0));
  const Value norms = vector_norm(used, p, {1}, true);
  return put(weight, rows, convert(used * where(norms > limit, limit / (norms + 1e-7), 1), weight.dtype()), 0);
}

}  // namespace

TPU_OPS(embedding) {
  define("embedding", lowering<embedding>);
  define("embedding_dense_backward", lowering<embedding_backward>);
  define("embedding_renorm_", lowering<embedding_renorm>).guarded();
}

}  // namespace torch_tpu::ops
