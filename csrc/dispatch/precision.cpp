#include "dispatch/precision.h"

#include <ATen/Context.h>

#include <atomic>

namespace torch_tpu::dispatch {
namespace {

std::atomic<std::optional<hlo::Precision>> overridden;

}  // namespace

hlo::Precision current_precision() {
  if (const auto precision = overridden.load()) {
    return *precision;
  }
  // float32MatmulPrecision() throws once a program has also used the per-backend settings, which it keeps in step.
  const auto setting = [](at::Float32Backend backend) {
    return at::globalContext().float32Precision(backend, at::Float32Op::MATMUL);
  };
  if (setting(at::Float32Backend::MKLDNN) == at::Float32Precision::BF16) {
    return hlo::Precision::kDefault;
  }
  return setting(at::Float32Backend::CUDA) == at::Float32Precision::TF32 ? hlo::Precision::kHigh
                                                                         : hlo::Precision::kHighest;
}

std::optional<hlo::Precision> override_precision(std::optional<hlo::Precision> precision) {
  return overridden.exchange(precision);
}

}  // namespace torch_tpu::dispatch
