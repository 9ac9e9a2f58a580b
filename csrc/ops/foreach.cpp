#include "ops/define.h"

namespace torch_tpu::ops {

TPU_OPS(foreach) {
  const std::string prefix = "_foreach_";
  for (const std::string name : {"add", "sub", "mul", "div"}) {
    for (const char* overload : {".List", ".Scalar", ".ScalarList"}) {
      foreach_op(prefix + name + overload, name + ".Tensor");
    }
  }
  for (const std::string name : {"add", "mul", "div"}) {
    foreach_op(prefix + name + ".Tensor", name + ".Tensor");
  }
  for (const std::string name : {"addcmul", "addcdiv"}) {
    foreach_op(prefix + name + ".Scalar", name);
    foreach_op(prefix + name + ".ScalarList", name);
  }
  for (const char* name : {"abs", "exp", "neg", "reciprocal", "rsqrt", "sign", "sqrt"}) {
    foreach_op(prefix + name, name);
  }
  foreach_op("_foreach_lerp.Scalar", "lerp.Scalar");
  foreach_op("_foreach_lerp.List", "lerp.Tensor");
  foreach_op("_foreach_maximum.List", "maximum");
  foreach_op("_foreach_minimum.List", "minimum");
  foreach_op("_foreach_pow.Scalar", "pow.Tensor_Scalar");
  foreach_op("_foreach_norm.Scalar", "linalg_vector_norm");
}

}  // namespace torch_tpu::ops
