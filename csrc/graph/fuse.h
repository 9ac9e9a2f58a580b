#pragma once

#include "graph/trace.h"

namespace torch_tpu::graph {

// A whole trace as one fragment.
struct Fused {
  FragmentPtr fragment;
  // The inputs and slots of the trace that the fragment takes, by their ids and positions there.
  std::vector<int32_t> inputs;
  std::vector<uint32_t> slots;
};

Fused fuse(std::string name, const Trace& trace, const std::vector<int32_t>& outputs);

}  // namespace torch_tpu::graph
