#pragma once

#include "dispatch/op.h"

namespace torch_tpu::dispatch {

// Tensors, holding nothing, with the dtypes, shapes and strides of a structured or pointwise op's results. Other
// ops give none. This is also where ATen checks their arguments.
std::vector<at::Tensor> infer_results(const Op& op, ArgumentList arguments);

// True while infer_results asks ATen about `op`. ATen then calls its out= kernel, which must do nothing.
bool is_being_inferred(const Op& op);

// The dtype that a pointwise op's tensors and run-time numbers promote to.
c10::ScalarType promoted_type(const Op& op, ArgumentList arguments);

}  // namespace torch_tpu::dispatch
