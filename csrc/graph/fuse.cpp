#include "graph/fuse.h"

#include "hlo/ops.h"
#include "hlo/passes.h"

namespace torch_tpu::graph {

Fused fuse(std::string name, const Trace& trace, const std::vector<int32_t>& outputs,
 const std::vector<std::optional<SlotBits>>& fixed) {
  hlo::Builder builder;
  hlo::Values values(trace.entries().size());
  std::vector<int32_t> inputs;
  for (int32_t id = 0; id < std::ssize(values); ++id) {
    if (const Trace::Entry& entry = trace.entries()[id]; entry.node == Trace::kNone) {
      values[id] = builder.parameter(*entry.value->type);
      inputs.push_back(id);
    }
  }
  hlo::Values checks;
  std::vector<int32_t> check_codes;
  for (const Trace::Node& node : trace.nodes()) {
    const Fragment& fragment = *node.fragment;
    hlo::Values arguments;
    for (const int32_t id : trace.operands(node)) {
      arguments.push_back(values[id]);
    }
    size_t position = node.first_slot;
    for (const hlo::DType dtype : fragment.slot_types) {
      // A fixed slot's parameter stays unused, and goes with the dead code.
      arguments.push_back(builder.parameter({dtype, {}}));
      if (const auto bits = fixed.empty() ? std::nullopt : fixed[position++]) {
        const std::string bytes(reinterpret_cast<const char*>(&*bits), byte_size(dtype));
        arguments.back() = array_constant(builder, {dtype, {}}, bytes);
      }
    }
    const hlo::Values results = builder.inline_call(fragment.function, arguments);
    const auto first_check = results.begin() + std::ssize(fragment.result_types);
    std::copy(results.begin(), first_check, values.begin() + node.first_result);
    checks.insert(checks.end(), first_check, results.end());
    check_codes.insert(check_codes.end(), fragment.check_codes.begin(), fragment.check_codes.end());
  }
  hlo::Values results;
  for (const int32_t id : outputs) {
    results.push_back(values[id]);
  }
  results.insert(results.end(), checks.begin(), checks.end());

  hlo::Function function = std::move(builder).finish(results);
  Fused fused;
  for (const size_t position : remove_dead_code(function)) {
    position < inputs.size() ? fused.inputs.push_back(inputs[position])
                             : fused.slots.push_back(position - inputs.size());
  }
  fused.fragment = make_fragment(std::move(name), std::move(function), fused.inputs.size(), std::move(check_codes),
                                 trace.op_count());
  return fused;
}

}  // namespace torch_tpu::graph
