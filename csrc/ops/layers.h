#pragma once

// What the lowerings of torch.nn's layers share.

#include "ops/define.h"

namespace torch_tpu::ops {

inline void check_floating(const char* op, Value x) {
  TORCH_CHECK_NOT_IMPLEMENTED(is_float(x.dtype()), "\"", op, "\" not implemented for '", torch_name(x.dtype()), "'");
}

// An absent `other` passes.
inline void check_same_dtype(Value x, Value other) {
  TORCH_CHECK(!other.defined() || other.dtype() == x.dtype(), "expected scalar type ", torch_name(x.dtype()),
              " but found ", torch_name(other.dtype()));
}

inline void check_gradient_shape(Value grad, const Dims& expected) {
  TORCH_CHECK(grad.dims() == expected, "expected a gradient of size ", to_string(expected), ", but got ",
              to_string(grad.dims()));
}

// Repeats `part`, whose axes are `axes` of `like`, over the other axes, in the dtype of `like`.
inline Value spread_along(Value part, Value like, const Dims& axes) {
  return broadcast_in_dim(convert(reshape(part, pick(like.dims(), axes)), like.dtype()), like.dims(), axes);
}

// Repeats what a reduction of `like` over `axes` gave.
inline Value spread_over(Value reduced, Value like, const Dims& axes) {
  return spread_along(reduced, like, other_axes(like.rank(), axes));
}

inline Value mean_over(Value x, const Dims& axes) { return sum(x, axes) / product(pick(x.dims(), axes)); }

// The int32 coordinate along `axis` of each element of a tensor of `dims`.
inline Value coordinates(Builder& builder, const Dims& dims, int64_t axis) {
  return iota(builder, {DType::kS32, dims}, axis);
}

}  // namespace torch_tpu::ops
