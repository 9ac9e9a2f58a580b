#pragma once

#include "graph/trace.h"

namespace torch_tpu::graph {

// How a trace's values and slots map onto the arguments and results of its StableHLO program.
struct Binding {
  struct Argument {
    enum class Kind : uint8_t { kInput, kSlots, kFaultFlag };

    Kind kind;
    // An entry's id, or a position in kSlotTypes.
    int32_t index = 0;
    // A result may take over its memory.
    bool donatable = false;
  };

  std::vector<Argument> arguments;
  // For each slot type, positions in Trace::slots().
  std::array<std::vector<uint32_t>, kSlotTypes.size()> slots;
  // Entry ids, ascending. The new fault flag follows them if `gives_flag` is set.
  std::vector<int32_t> outputs;
  bool gives_flag = false;
  // Names its ops, for messages.
  std::shared_ptr<const std::string> description;
};

struct Program {
  Binding binding;
  std::string text;
};

// Computes `outputs`, and the checks of all nodes but the `skipped` ones.
Program assemble(const Trace& trace, std::vector<int32_t> outputs, const std::vector<bool>& skipped = {});

}  // namespace torch_tpu::graph
