#include "compile/padded_program.h"

#include <algorithm>

#include "compile/size_cuts.h"
#include "hlo/copier.h"

namespace torch_tpu {
namespace {

using Kind = Binding::Argument::Kind;

const LazyValue* input_of(const Trace& trace, const Binding::Argument& argument) {
  return argument.kind == Kind::kInput ? trace.entries()[argument.index].value.get() : nullptr;
}

PaddingPtr stored_padding(const Trace& trace, const Binding::Argument& argument) {
  const LazyValue* input = input_of(trace, argument);
  return input != nullptr ? input->padding() : nullptr;
}

Bucketed refused(const Trace& trace, const Program& program, const bucketing::SymbolicShapes& shapes,
                 const std::vector<bucketing::Refusal>& refusals) {
  const std::string& op = trace.nodes()[program.node_of(refusals[0].at)].fragment->name;
  Bucketed result{.cuts = cuts_around_refusals(trace, program, refusals),
                  .reason = op + ": " + refusals[0].reason,
                  .refused_symbols = std::vector<bool>(shapes.symbol_count() + 1)};
  for (const bucketing::Refusal& refusal : refusals) {
    result.refused_symbols[refusal.symbol] = true;
  }
  return result;
}

// An array that grows by `cat`, as a key-value cache does, has room in its padding. So the longer one takes its memory.
void grow_in_place(const hlo::Function& unpadded, Program& padded) {
  const hlo::Region& body = unpadded.body;
  std::vector<int>& aliases = padded.module.aliases;
  for (const hlo::Instruction& op : body.instructions) {
    if (!op.is<hlo::ConcatenateOp>()) {
      continue;
    }
    const auto input = std::ranges::find(body.parameters, op.operands[0]) - body.parameters.begin();
    const auto output = static_cast<int>(std::ranges::find(body.results, op.results[0]) - body.results.begin());
    if (input < std::ssize(body.parameters) && output < std::ssize(padded.binding.outputs) && aliases[input] < 0 &&
        padded.binding.arguments[input].kind == Kind::kInput && std::ranges::count(aliases, output) == 0) {
      aliases[input] = output;
      padded.binding.arguments[input].donatable = true;
    }
  }
}

Program padded_program(const Program& program, const bucketing::PaddingAssignment& paddings,
                       bucketing::Rewritten rewritten) {
  const auto padding_of = [&](hlo::ValueId value) {
    return paddings.varies(value) ? std::make_shared<const bucketing::Padding>(paddings.padding(value)) : nullptr;
  };
  Program padded{.binding = program.binding,
                 .module = {std::move(rewritten.function), program.module.aliases, program.module.devices},
                 .summary = program.summary,
                 .parameters = program.parameters};
  Binding& binding = padded.binding;
  binding.is_bucketed = true;
  for (size_t i = 0; i < binding.arguments.size(); ++i) {
    binding.arguments[i].padding = padding_of(program.module.entry.body.parameters[i]);
  }
  for (size_t i = 0; i < binding.outputs.size(); ++i) {
    binding.output_paddings.push_back(padding_of(program.module.entry.body.results[i]));
  }
  for (const hlo::Instruction& op : program.module.entry.body.instructions) {
    if (op.is<hlo::CollectiveOp>()) {
      add_padding(binding.collective_padding, paddings.padding(op.operands[0]));
    }
  }
  for (auto& [dtype, bits] : rewritten.numbers) {
    binding.arguments.push_back({.kind = Kind::kSizes, .index = scalar_array(dtype)});
    binding.sizes[scalar_array(dtype)] = std::move(bits);
  }
  if (binding.output_shardings.empty()) {
    grow_in_place(program.module.entry, padded);
  }
  // An input and the output that replaces it can differ in their buckets or their sub-axes.
  for (size_t i = 0; i < padded.module.aliases.size(); ++i) {
    const hlo::Function& function = padded.module.entry;
    if (const int output = padded.module.aliases[i];
        output >= 0 && function.types[function.body.parameters[i]] != function.types[function.body.results[output]]) {
      padded.keep_argument(i);
    }
  }
  return padded;
}

}  // namespace

bucketing::ShapeSignature signature_of(const Trace& trace, const Program& program) {
  std::vector<bool> pinned;
  for (const Binding::Argument& argument : program.binding.arguments) {
    const LazyValue* input = input_of(trace, argument);
    pinned.push_back(input == nullptr || input->is_parameter());
  }
  return {program.module.entry, pinned};
}

std::vector<size_t> padded_input_sizes(const Trace& trace, const Program& program,
                                       const bucketing::ShapeSignature& signature) {
  std::vector<size_t> positions;
  for (size_t i = 0; trace.has_padded_inputs() && i < program.binding.arguments.size(); ++i) {
    const PaddingPtr padding = stored_padding(trace, program.binding.arguments[i]);
    for (size_t axis = 0; padding && axis < padding->size(); ++axis) {
      if (std::ranges::any_of((*padding)[axis],
                              [](const auto& sub_axis) { return sub_axis.size != sub_axis.stored; })) {
        positions.push_back(signature.size_at(program.module.entry.body.parameters[i], axis));
      }
    }
  }
  return positions;
}

std::vector<hlo::ValueId> scalar_arrays_of(const Program& program) {
  std::vector<hlo::ValueId> arrays;
  for (size_t i = 0; i < program.binding.arguments.size(); ++i) {
    if (program.binding.arguments[i].kind == Kind::kScalarArgs) {
      arrays.push_back(program.module.entry.body.parameters[i]);
    }
  }
  return arrays;
}

Bucketed bucket(const Trace& trace, const Program& program, const bucketing::ShapeSignature& signature,
                const bucketing::SymbolicShapes& shapes, bucketing::PaddingAssignment::Fit fit) {
  std::vector<const bucketing::Padding*> arriving;
  arriving.reserve(program.binding.arguments.size());
  for (const Binding::Argument& argument : program.binding.arguments) {
    arriving.push_back(stored_padding(trace, argument).get());
  }
  const bucketing::PaddingAssignment paddings(program.module.entry, signature, shapes, arriving, fit);
  if (fit == bucketing::PaddingAssignment::Fit::kBuckets) {
    std::vector<size_t> cuts = cuts_between_slices(program, paddings);
    if (cuts.empty()) {
      cuts = cuts_around_fixed_part(trace, program, paddings);
    }
    if (!cuts.empty()) {
      return {.cuts = std::move(cuts)};
    }
  }
  bucketing::Rewritten rewritten = rewrite(program.module.entry, paddings);
  if (!rewritten.refusals.empty()) {
    return refused(trace, program, shapes, rewritten.refusals);
  }
  return {.program = padded_program(program, paddings, std::move(rewritten))};
}

bool saves_compiles(const Trace& trace, const Program& padded) {
  return trace.op_count() >= kLargeProgram ||
         std::ranges::none_of(padded.binding.arguments, [&](const Binding::Argument& argument) {
           if (!argument.padding) {
             return false;
           }
           const LazyValue& input = *input_of(trace, argument);
           const Allocation& stored = *std::get<AllocationPtr>(input.state);
           return stored.made_by && !stored.padding && stored_dims(*argument.padding) != input.type->dims;
         });
}

Program taking_stored_inputs(const Trace& trace, Program program) {
  if (!trace.has_padded_inputs() || trace.op_count() >= kLargeProgram) {
    return program;
  }
  hlo::Builder builder;
  hlo::Values arguments;
  for (size_t i = 0; i < program.binding.arguments.size(); ++i) {
    const hlo::Type& type = program.module.entry.types[program.module.entry.body.parameters[i]];
    const PaddingPtr padding = stored_padding(trace, program.binding.arguments[i]);
    if (!padding || stored_dims(*padding) == type.dims) {
      arguments.push_back(builder.parameter(type));
      continue;
    }
    const hlo::Value stored = builder.parameter({type.dtype, stored_dims(*padding)});
    arguments.push_back(repad(stored, *padding, bucketing::no_padding(type.dims)));
    program.binding.arguments[i].padding = padding;
    program.keep_argument(i);
  }
  const hlo::Values results = inline_call(builder, program.module.entry, arguments);
  program.module.entry = std::move(builder).finish(results);
  return program;
}

}  // namespace torch_tpu
