#pragma once

namespace torch_tpu::dispatch {

// Every lowering and host kernel.
void register_kernels();
// Runs any other op on the CPU, counted and warned.
void register_fallback();

}  // namespace torch_tpu::dispatch
