// PyTorch composes these ops from others for any device, but has their out= forms only for its own.

#include "dispatch/host_kernels.h"

namespace torch_tpu::host_ops {

TPU_KERNELS(out_forms, library) {
  for (const char* name : {"narrow_copy", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}) {
    dispatch::derive_forms(library, name);
  }
}

}  // namespace torch_tpu::host_ops
