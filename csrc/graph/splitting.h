#pragma once

#include <functional>

#include "graph/trace.h"

namespace torch_tpu::graph {

// Empties `trace`, and calls `run` with its nodes before, between and after the `cuts`, each time as a new trace.
void run_in_parts(Trace& trace, const std::vector<size_t>& cuts, const std::function<void(Trace&)>& run);

}  // namespace torch_tpu::graph
