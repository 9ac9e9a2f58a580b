#include "compile/compiler.h"

#include "compile/padded_program.h"
#include "diagnostics/counters.h"

namespace torch_tpu {
namespace {

using bucketing::ShapeSignature;
using bucketing::SymbolicShapes;
using Fit = bucketing::PaddingAssignment::Fit;

PreparedProgram as_it_is(Program program) {
  return {.binding = program.binding, .program = std::make_shared<Program>(std::move(program))};
}

PreparedProgram with_true_sizes(const Trace& trace, Program program) {
  return as_it_is(taking_stored_inputs(trace, std::move(program)));
}

PreparedProgram with_all_sizes_padded(const Trace& trace, Program program) {
  const ShapeSignature signature = signature_of(trace, program);
  SymbolicShapes shapes = SymbolicShapes::with_all_sizes(program.module.entry, signature, scalar_arrays_of(program));
  while (!shapes.is_static()) {
    Bucketed bucketed = bucket(trace, program, signature, shapes, Fit::kSnug);
    if (bucketed.program) {
      return as_it_is(std::move(*bucketed.program));
    }
    counters().unbucketed.add(bucketed.reason);
    shapes = shapes.narrowed(bucketed.refused_symbols, shapes.values(signature));
  }
  return with_true_sizes(trace, std::move(program));
}

}  // namespace

PreparedPtr Compiler::prepare(const Trace& trace, const std::vector<int32_t>& outputs, Sizes sizes) {
  const PassMode mode = mode_for(sizes);
  const auto prepared = std::make_shared<PreparedProgram>(
      mode == PassMode::kOn    ? with_changing_sizes_padded(trace, assemble(trace, outputs))
      : mode == PassMode::kOff ? with_true_sizes(trace, assemble(trace, outputs))
                               : with_all_sizes_padded(trace, assemble(trace, outputs)));
  prepared->trace_key = trace_key(trace, sizes);
  if (prepared->program && prepared->binding.has_collectives) {
    prepared->collective_key = xla_.function_key(*prepared->program);
  }
  cache_.store(prepared);
  return prepared;
}

PreparedProgram Compiler::with_changing_sizes_padded(const Trace& trace, Program program) {
  const ShapeSignature signature = signature_of(trace, program);
  const Hash structure = Hash().add("sizes that change").add(era_.load()).add(signature.structure);
  const auto history = histories_.find_or_make(
      structure, [&] { return std::make_shared<SizeHistory>(xla_.disk(), structure, signature, cache_mode_); });
  SymbolicShapes shapes = choose_shapes(trace, program, signature, *history);
  if (!shapes.is_static()) {
    changing_axes_.note(trace, program, signature, shapes);
    Bucketed bucketed = bucket(trace, program, signature, shapes, Fit::kBuckets);
    if (bucketed.program && !saves_compiles(trace, *bucketed.program)) {
      history->remember(std::move(shapes), signature);
      return with_true_sizes(trace, std::move(program));
    }
    if (bucketed.program || !bucketed.cuts.empty()) {
      PreparedProgram prepared = bucketed.program ? as_it_is(std::move(*bucketed.program))
                                                  : PreparedProgram{.binding = program.binding, .cuts = bucketed.cuts};
      const SizeHistory::ShapeObservation observation = history->remember(std::move(shapes), signature);
      prepared.observation = specializes() ? std::optional(observation) : std::nullopt;
      return prepared;
    }
    counters().unbucketed.add(bucketed.reason);
  }
  history->remember(SymbolicShapes(signature), signature);
  return with_true_sizes(trace, std::move(program));
}

// What an earlier process learned is used only where it saves a compile, so that fixed shapes pay nothing for it.
SymbolicShapes Compiler::choose_shapes(const Trace& trace, const Program& program, const ShapeSignature& signature,
                                       SizeHistory& history) {
  const auto new_shapes = [&] {
    std::optional<SymbolicShapes> widened = history.widened_shapes(signature);
    if (widened) {
      return std::move(*widened);
    }
    // One rank may have seen sizes change in work that the others did not do. On a mesh, padding that is not needed
    // would be sent between chips.
    const bool has_several_chips = program.binding.has_collectives || xla_.mesh().spans_chips();
    return has_several_chips ? SymbolicShapes(signature) : changing_axes_.predict(trace, program, signature);
  };
  if (cache_mode_ == CacheMode::kWarm) {
    return new_shapes();
  }
  auto [known, is_decided] = history.known_shapes(signature, padded_input_sizes(trace, program, signature));
  // Ranks must choose alike, whatever each has on its disk.
  if (is_decided || (!known.empty() && program.binding.has_collectives)) {
    return std::move(known.front());
  }
  std::vector<SymbolicShapes> candidates = known;
  for (SymbolicShapes& stored : history.stored_shapes(signature)) {
    if (std::ranges::count(known, stored) == 0) {
      candidates.push_back(std::move(stored));
    }
  }
  if (cache_mode_ == CacheMode::kReadOnly) {
    candidates.emplace_back(signature);
  } else if (known.empty() && !candidates.empty()) {
    candidates.emplace(candidates.begin(), signature);
  }
  const auto compiled = std::ranges::find_if(
      candidates, [&](const SymbolicShapes& shapes) { return needs_no_compile(trace, program, signature, shapes); });
  if (known.empty()) {
    return compiled != candidates.end() ? std::move(*compiled) : new_shapes();
  }
  // If a compile is due, that of the widest shapes serves the most sizes to come.
  const SymbolicShapes& chosen =
      compiled != candidates.end() ? *compiled : *std::ranges::max_element(known, {}, &SymbolicShapes::width);
  history.decide(known.front(), chosen, signature);
  return chosen;
}

// The parts of a program that is cut are looked up when their turn comes.
bool Compiler::needs_no_compile(const Trace& trace, const Program& program, const ShapeSignature& signature,
                                const SymbolicShapes& shapes) {
  const Bucketed bucketed = shapes.is_static() ? Bucketed{.program = taking_stored_inputs(trace, program)}
                                               : bucket(trace, program, signature, shapes, Fit::kBuckets);
  if (!bucketed.program) {
    return !bucketed.cuts.empty();
  }
  const std::optional<Hash> missing = cache_.missing_key(*bucketed.program);
  return !missing || xla_.disk().contains(*missing);
}

}  // namespace torch_tpu
