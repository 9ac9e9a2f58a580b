#include <algorithm>

#include "ops/indices.h"

namespace torch_tpu::ops {
namespace {

Value counting(Builder& builder, int64_t length, DType dtype) {
  return convert(positions(builder, {length}, 0), dtype);
}

Value fill_range(Call& call, Ignored /*self*/, Value start, Factor step) {
  const DType dtype = call.dtype(0);
  TORCH_CHECK_NOT_IMPLEMENTED(is_integer(dtype) || is_float(dtype), "arange is not implemented for ",
                              torch_name(dtype));
  const Dims dims = call.sizes(0);
  const Value index = counting(call.builder(), product(dims), math_type(dtype));
  return reshape(convert_rounding(convert(start, index.dtype()) + step * index, dtype), dims);
}

// The ends take the result's dtype first, as in PyTorch, unless there is only one point.
Value spaced_points(Value start, Value end, int64_t steps, DType dtype) {
  TORCH_CHECK_NOT_IMPLEMENTED(dtype != DType::kBool, "linspace and logspace are not implemented for Bool");
  // Integer results are truncated, so float32 would leave some of them off by one.
  return evenly_spaced(steps == 1 ? start : convert_rounding(start, dtype), convert_rounding(end, dtype), steps,
                       is_integer(dtype) ? DType::kF64 : math_type(dtype));
}

Value linspace(Call& call, Value start, Value end, int64_t steps) {
  return convert_rounding(spaced_points(start, end, steps, call.dtype(3)), call.dtype(3));
}

Value logspace(Call& call, Value start, Value end, int64_t steps, double base) {
  return convert_rounding(pow(base, spaced_points(start, end, steps, call.dtype(4))), call.dtype(4));
}

Value eye(Builder& builder, int64_t rows, int64_t columns, DType dtype) {
  TORCH_CHECK(rows >= 0, "n must be greater or equal to 0, got ", rows);
  TORCH_CHECK(columns >= 0, "m must be greater or equal to 0, got ", columns);
  return convert(positions(builder, {rows, columns}, 0) == positions(builder, {rows, columns}, 1), dtype);
}

enum class Triangle : uint8_t { kLower, kUpper };

template <Triangle Which>
Value triangle_indices(Call& call, int64_t rows, int64_t columns, int64_t offset, std::optional<DType> dtype) {
  TORCH_CHECK(rows >= 0, "row must be non-negative, got", rows);
  TORCH_CHECK(columns >= 0, "col must be non-negative, got", columns);
  offset = std::clamp(offset, -rows, columns);
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    count += std::clamp<int64_t>(Which == Triangle::kLower ? row + offset + 1 : columns - row - offset, 0, columns);
  }
  const Value diagonal = positions(call.builder(), {rows, columns}, 1) - positions(call.builder(), {rows, columns}, 0);
  const Value inside = Which == Triangle::kLower ? diagonal <= offset : diagonal >= offset;
  return convert(unravel(true_positions(inside, count), inside.dims(), 0), dtype.value_or(DType::kS64));
}

}  // namespace

// Each half counts from its own end, so that both ends are exact.
Value evenly_spaced(Value start, Value end, int64_t steps, DType dtype) {
  TORCH_CHECK(steps >= 0, "number of steps must be non-negative");
  const Value first = convert(start, dtype);
  const Value last = convert(end, dtype);
  if (steps <= 1) {
    return broadcast_to(first, {steps});
  }
  // XLA would multiply by a constant's reciprocal, and a whole step might fall just short.
  const Value step = (last - first) / barrier({scalar_like(first, steps - 1)})[0];
  const Value position = positions(start.builder(), {steps}, 0);
  return where(position < steps / 2, first + step * convert(position, dtype),
               last - step * convert(steps - 1 - position, dtype));
}

TPU_OPS(ranges) {
  define("fill_range_(Tensor(a!) self, Scalar start, Scalar step) -> Tensor(a!)", lowering<fill_range>);
  define("linspace.out", lowering<linspace>);
  define("logspace.out", lowering<logspace>);
  define("eye.out", [](Call& call, int64_t size) { return eye(call.builder(), size, size, call.dtype(1)); });
  define("eye.m_out",
         [](Call& call, int64_t rows, int64_t columns) { return eye(call.builder(), rows, columns, call.dtype(2)); });
  define("tril_indices", lowering<triangle_indices<Triangle::kLower>>);
  define("triu_indices", lowering<triangle_indices<Triangle::kUpper>>);
}

}  // namespace torch_tpu::ops
