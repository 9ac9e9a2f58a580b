#include "graph/splitting.h"

#include <algorithm>

namespace torch_tpu::graph {
namespace {

// It holds its operands, so that earlier parts see them as still needed.
struct LooseNode {
  struct Overwrite {
    std::weak_ptr<Value> old_value;
    size_t result;
    bool guarded;
  };

  FragmentPtr fragment;
  std::vector<ValuePtr> operands;
  std::vector<SlotBits> slots;
  std::vector<ValuePtr> results;
  std::vector<Overwrite> overwrites;
};

std::vector<LooseNode> take_apart(Trace& trace) {
  std::vector<ValuePtr> values;
  for (const Trace::Entry& entry : trace.entries()) {
    // A fill inside the program has had no value of its own.
    values.push_back(entry.value ? entry.value
                                 : std::make_shared<Value>(trace.nodes()[entry.node].fragment->result_types[0]));
  }
  std::vector<LooseNode> nodes;
  for (const Trace::Node& node : trace.nodes()) {
    LooseNode& loose = nodes.emplace_back(node.fragment);
    for (const int32_t id : trace.operands(node)) {
      loose.operands.push_back(values[id]);
    }
    const auto slots = trace.slots().begin() + node.first_slot;
    loose.slots.assign(slots, slots + std::ssize(node.fragment->slot_types));
    for (size_t i = 0; i < node.fragment->result_types.size(); ++i) {
      loose.results.push_back(values[node.first_result + i]);
      if (const Trace::Entry& entry = trace.entries()[node.first_result + i]; entry.overwrites != Trace::kNone) {
        loose.overwrites.push_back({.old_value = values[entry.overwrites], .result = i, .guarded = entry.guarded});
      }
    }
  }
  trace.clear();
  return nodes;
}

}  // namespace

void run_in_parts(Trace& trace, const std::vector<size_t>& cuts, const std::function<void(Trace&)>& run) {
  std::vector<LooseNode> nodes = take_apart(trace);
  Trace part;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (std::ranges::binary_search(cuts, i)) {
      run(part);
      part.clear();
    }
    const LooseNode node = std::move(nodes[i]);
    part.record_again(node.fragment, node.operands, node.slots, node.results);
    for (const auto& [old_value, result, guarded] : node.overwrites) {
      if (const ValuePtr old = old_value.lock()) {
        part.note_overwrite(*old, *node.results[result], guarded);
      }
    }
  }
  run(part);
}

}  // namespace torch_tpu::graph
