#pragma once

#include "hlo/function.h"

namespace torch_tpu::hlo {

// Drops what no result depends on, parameters included. Returns the former positions of the parameters that remain.
std::vector<size_t> remove_dead_code(Function& function);

}  // namespace torch_tpu::hlo
