#include "graph/repadding.h"

#include "graph/counters.h"

namespace torch_tpu::graph {
namespace {

shapes::Padding padding_or_none(const PaddingPtr& padding, const hlo::Type& type) {
  return padding ? *padding : shapes::no_padding(type.dims);
}

// Padding it on the device would take a compile for each true shape.
AllocationPtr upload_again(Allocation& allocation, const hlo::Type& type, PaddingPtr padding, Launcher& launcher) {
  if (allocation.host_copy.empty()) {
    allocation.host_copy.resize(type.bytes());
    allocation.download(type, allocation.host_copy.data());
  }
  const std::string elements = std::exchange(allocation.host_copy, {});
  return launcher.upload(elements.data(), type, std::move(padding));
}

}  // namespace

void launch_repadded(const Trace& trace, const Launchable& launchable, Compiler& compiler, Launcher& launcher) {
  if (!launchable.binding.is_bucketed && !trace.has_padded_inputs()) {
    launcher.launch(trace, launchable);
    return;
  }
  // One program serves all the inputs that need one. Its results become their memory.
  Binding binding;
  hlo::Builder builder;
  hlo::Values results;
  for (const Binding::Argument& argument : launchable.binding.arguments) {
    if (argument.kind != Binding::Argument::Kind::kInput) {
      continue;
    }
    Value& value = *trace.entries()[argument.index].value;
    auto& allocation = std::get<AllocationPtr>(value.state);
    if (!allocation->padding && !argument.padding) {
      continue;
    }
    const shapes::Padding from = padding_or_none(allocation->padding, *value.type);
    const shapes::Padding to = padding_or_none(argument.padding, *value.type);
    if (stored_dims(from) == stored_dims(to) && (value.type->numel() == 0 || same_places(from, to))) {
      continue;
    }
    ++counters().repaddings;
    if (!allocation->padding && !allocation->made_by) {
      allocation = upload_again(*allocation, *value.type, argument.padding, launcher);
      continue;
    }
    binding.arguments.push_back({.kind = argument.kind, .index = argument.index});
    binding.outputs.push_back(argument.index);
    binding.output_paddings.push_back(argument.padding);
    results.push_back(repad(builder.parameter({value.type->dtype, stored_dims(from)}), from, to));
  }
  if (!results.empty()) {
    binding.description = std::make_shared<std::string>("a change of padding");
    launcher.launch(trace,
                    compiler.prepare({.binding = std::move(binding), .function = std::move(builder).finish(results)}));
  }
  launcher.launch(trace, launchable);
}

}  // namespace torch_tpu::graph
