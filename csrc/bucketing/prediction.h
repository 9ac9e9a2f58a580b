#pragma once

#include "bucketing/symbolic_shapes.h"

namespace torch_tpu::bucketing {

// Predicts which numbers of a function will change, before it has come a second time. The sizes at the positions
// `changing` are expected to change, and those at `fixed` cannot. A wrong prediction costs a compile, but no value.
SymbolicShapes predicted_shapes(const hlo::Function& function, const ShapeSignature& signature,
                                const std::vector<size_t>& changing, const std::vector<size_t>& fixed);

}  // namespace torch_tpu::bucketing
