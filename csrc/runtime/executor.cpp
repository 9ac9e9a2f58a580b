#include "runtime/executor.h"

#include "compile/size_cuts.h"
#include "diagnostics/counters.h"
#include "runtime/recovery.h"
#include "runtime/rehearsal.h"
#include "runtime/repadding.h"

namespace torch_tpu {
namespace {

using Sizes = Compiler::Sizes;

constexpr const char* kDoesNotFit = "the padded program does not fit in memory";

bool has_failed_its_trial(const PreparedProgram& prepared) {
  return prepared.binding.is_bucketed && prepared.compiled->trial == CompiledProgram::Trial::kFailed;
}

// Our count leaves out a TPU's tiles and the programs' code, so a sixteenth of the memory is left for those.
bool fits_with_a_margin(int64_t bytes, const Device& device) {
  const int64_t limit = device.memory_limit();
  return bytes <= limit - limit / 16 - device.memory.in_use;
}

// An input may have failed since it was recorded, in an earlier part or in another thread's launch.
FailurePtr failed_input(const Trace& trace) {
  for (const Trace::Entry& entry : trace.entries()) {
    if (const auto* failure = entry.node == Trace::kNone ? std::get_if<FailurePtr>(&entry.value->state) : nullptr) {
      return *failure;
    }
  }
  return nullptr;
}

}  // namespace

void Executor::run(Trace& trace) {
  if (const uint64_t era = compiler.era(); std::exchange(era_, era) != era || !partitioner_) {
    partitioner_ = std::make_unique<partition::Partitioner>();
  }
  const partition::Partitioner::Decision decision = partitioner_->decide(trace, compiler.partitioning());
  const partition::Partition* partition =
      decision.plan && !failed_input(trace) ? partition_to_run(trace, decision) : nullptr;
  if (partition == nullptr) {
    run_part(trace);
    return;
  }
  std::vector<DetachedNode> nodes = partition->nodes(trace, partition::values_of(trace));
  trace.clear();
  const InFlightLaunches::SharedTurn turn(device.launches);
  last_failure_ = nullptr;
  run_in_parts(trace, std::move(nodes), partition->cuts(), [&](Trace& part) {
    // An optimizer must not update just those layers whose gradients came before a failure.
    last_failure_ ? settle_failed_results(part, NodeFailures(part.nodes().size(), last_failure_)) : run_part(part);
  });
}

// The parts are all compiled, and known to fit, before the first one runs. Otherwise the trace is one program, which
// may need less memory, and from whose failure more can be saved.
const partition::Partition* Executor::partition_to_run(const Trace& trace,
                                                       const partition::Partitioner::Decision& decision) {
  partition::Partitioner::Plan& plan = *decision.plan;
  if ((decision.prepares_whole || decision.prefers_whole) && compiler.specializes() &&
      goes_over_to_whole(trace, decision.prefers_whole)) {
    partitioner_->keep_whole(trace);
    return nullptr;
  }
  try {
    if (!plan.peak_bytes) {
      plan.peak_bytes = rehearse(*this, trace, plan.partition);
    }
  } catch (const pjrt::Error&) {
    partitioner_->keep_whole(trace);
    return nullptr;
  }
  return fits_with_a_margin(*plan.peak_bytes, device) ? &plan.partition : nullptr;
}

// One program can need more memory than its parts. A job that has been running must not fail for the sake of speed.
bool Executor::goes_over_to_whole(const Trace& trace, bool is_due) {
  if (!input_fills(trace).empty()) {
    return false;
  }
  try {
    const PreparedPtr whole = prepare(trace, Sizes::kBucketed);
    if (!is_due && whole->program) {
      const auto replacement = std::make_shared<Program>(*whole->program);
      replacement->replaces_parts = true;
      start_build(replacement);
    }
    if (!is_due || !whole->cuts.empty()) {
      return false;
    }
    const pjrt::MemoryNeeds needs = compile(whole)->compiled->memory;
    return fits_with_a_margin(needs.outputs - needs.aliased + needs.temporaries, device);
  } catch (const pjrt::Error&) {
    return false;
  }
}

void Executor::run_part(Trace& trace) {
  if (const FailurePtr failure = failed_input(trace)) {
    settle_failed_results(trace, NodeFailures(trace.nodes().size(), failure));
    return;
  }
  std::vector<size_t> cuts = cuts_between_sources(trace);
  if (cuts.empty()) {
    cuts = launch_or_find_cuts(trace);
  }
  if (!cuts.empty()) {
    run_in_parts(trace, cuts, [&](Trace& part) { run_part(part); });
  }
}

std::vector<size_t> Executor::launch_or_find_cuts(const Trace& trace) {
  if (!trace.always_runs() && trace.live_results().empty()) {
    return {};
  }
  bool is_compiling = false;
  PreparedPtr prepared;
  try {
    give_fills_memory(trace);
    is_compiling = true;
    prepared = find_runnable(trace);
    is_compiling = false;
    if (prepared->cuts.empty()) {
      launch(trace, prepared->binding, prepared->compiled);
    }
    return prepared->cuts;
  } catch (const Interruption&) {
    throw;
  } catch (const std::exception& error) {
    if (prepared && has_failed_its_trial(*prepared)) {
      // As one part it is recorded anew, with its inputs' present padding, and then finds the static program.
      return {trace.nodes().size()};
    }
    recover(trace, error, is_compiling);
    return {};
  }
}

PreparedPtr Executor::prepare(const Trace& trace, Sizes sizes) {
  const std::vector<int32_t> outputs = trace.live_results();
  if (PreparedPtr prepared = compiler.find(trace, outputs, sizes)) {
    return prepared;
  }
  const Unlocked others_may_record(queue_mutex_);
  return compiler.prepare(trace, outputs, sizes);
}

PreparedPtr Executor::find(const Trace& trace, Sizes sizes) {
  PreparedPtr prepared = prepare(trace, sizes);
  if (prepared->observation) {
    prepared->observation->count_launch(device.launches.shared_turn());
  }
  return prepared;
}

bool Executor::start_build(const ProgramPtr& program) {
  const Unlocked others_may_record(queue_mutex_);
  const std::optional<Hash> key = compiler.cache().missing_key(*program);
  if (key) {
    device.start_build(*key, program);
  }
  return key.has_value();
}

CompiledPtr Executor::build(const ProgramPtr& program) {
  const Unlocked others_may_record(queue_mutex_);
  return compiler.cache().find_or_build(*program, [&](const Hash& key) { return device.build(key, program); });
}

PreparedPtr Executor::compile(const PreparedPtr& prepared) {
  if (!prepared->program) {
    return prepared;
  }
  const auto compiled = std::make_shared<PreparedProgram>(*prepared);
  compiled->compiled = build(std::exchange(compiled->program, nullptr));
  compiler.cache().store(compiled, prepared);
  return compiled;
}

// The static program takes the place of a bucketed one that cannot be compiled, does not fit, or fails to run.
PreparedPtr Executor::find_runnable(const Trace& trace) {
  PreparedPtr prepared = find(trace, Sizes::kBucketed);
  try {
    prepared = compile(prepared);
  } catch (const pjrt::Error& error) {
    if (!prepared->binding.is_bucketed) {
      throw;
    }
    counters().unbucketed.add(error.out_of_memory() ? kDoesNotFit : "the compiler refuses the padded program");
    const auto instead = std::make_shared<PreparedProgram>(*compile(find(trace, Sizes::kTrue)));
    instead->trace_key = prepared->trace_key;
    compiler.cache().store(instead, prepared);
    return instead;
  }
  if (!prepared->binding.is_bucketed || (!has_failed_its_trial(*prepared) && has_room_for(*prepared))) {
    return prepared;
  }
  counters().unbucketed.add(has_failed_its_trial(*prepared) ? "the padded program fails when it runs" : kDoesNotFit);
  return compile(find(trace, Sizes::kTrue));
}

bool Executor::has_room_for(const PreparedProgram& prepared) const {
  const pjrt::MemoryNeeds& needs = prepared.compiled->memory;
  return needs.outputs - needs.aliased + needs.temporaries <= device.memory_limit() - device.memory.in_use;
}

void Executor::launch(const Trace& trace, const Binding& binding, const CompiledPtr& compiled) {
  repad_inputs(trace, binding);
  device.launch(trace, binding, compiled, 0);
}

// Uploads the elements again with padding, because padding them on the device would take a compile for each true shape.
AllocationPtr Executor::upload_padded(const Allocation& upload, const hlo::Type& type, PaddingPtr padding) {
  if (upload.unsent) {
    return device.upload({upload.unsent.get()}, type, std::move(padding));
  }
  Span span(LogEvent::Kind::kRead);
  if (LogEvent* event = span.event()) {
    event->bytes = type.bytes();
    event->what = to_string(type) + ", to upload it again with padding";
  }
  std::string elements(type.bytes(), '\0');
  device.download(upload, type, elements.data());
  return device.upload({elements.data()}, type, std::move(padding));
}

void Executor::repad_inputs(const Trace& trace, const Binding& binding) {
  if (!binding.is_bucketed && !trace.has_padded_inputs()) {
    return;
  }
  Repadding repadding;
  for (const Binding::Argument& argument : binding.inputs()) {
    LazyValue& value = *trace.entries()[argument.index].value;
    auto& allocation = std::get<AllocationPtr>(value.state);
    if (!needs_repadding(value, argument.padding)) {
      continue;
    }
    ++counters().repaddings;
    trace.note_repadding();
    if (!allocation->padding && !allocation->made_by) {
      allocation = upload_padded(*allocation, *value.type, argument.padding);
    } else {
      repadding.add(argument.index, value, argument.padding);
    }
  }
  if (!repadding.empty()) {
    const auto program = std::make_shared<const Program>(std::move(repadding).finish());
    device.launch(trace, program->binding, build(program), 0);
  }
}

void Executor::launch_unpadded(const DetachedNode& node) {
  Trace trace;
  node.record_in(trace);
  give_fills_memory(trace);
  const PreparedPtr prepared = compile(find(trace, Sizes::kTrue));
  launch(trace, prepared->binding, prepared->compiled);
}

ValuePtr Executor::unpadded_copy(const ValuePtr& value) {
  const auto copy = DetachedNode::of(copy_fragment(*value->type), {value});
  launch_unpadded(copy);
  return copy.results[0];
}

void Executor::give_fills_memory(std::span<const ValuePtr> values) {
  if (const Trace fills = trace_of_fills(values); !fills.nodes().empty()) {
    const PreparedPtr prepared = compile(find(fills, Sizes::kTrue));
    device.launch(fills, prepared->binding, prepared->compiled, 0);
  }
}

// Computes the results that do not depend on a refused op, or those that come before the memory runs out.
void Executor::recover(const Trace& trace, const std::exception& error, bool was_compiling) {
  const std::string description = *assemble(trace, trace.live_results()).binding.description;
  auto whole = std::make_shared<const Failure>(
      Failure::from(error, (was_compiling ? "compiling " : "launching ") + description + " failed"));
  NodeFailures failures(trace.nodes().size(), whole);
  if (whole->kind == Failure::Kind::kOutOfMemory) {
    const int64_t room = std::min(device.memory_limit() - device.memory.in_use, device.free_memory());
    std::fill_n(failures.begin(), fitting_nodes(trace, room * device.mesh.chip_count()), nullptr);
  } else if (was_compiling) {
    const Unlocked others_may_record(queue_mutex_);
    failures = blame_refused_ops(trace, compiler.xla());
  }
  const auto first = std::ranges::find_if(failures, [](const FailurePtr& failure) { return !!failure; });
  whole = first != failures.end() ? *first : whole;
  try {
    if (first == failures.end()) {
      std::ranges::fill(failures, whole);
    } else if (const ProgramPtr program = program_of_sound_nodes(trace, failures);
               program && std::ranges::count(failures, nullptr) > 0) {
      launch(trace, program->binding, build(program));
    }
  } catch (const Interruption&) {
    throw;
  } catch (const std::exception&) {
    // The first failure then stands for all.
    std::ranges::fill(failures, whole);
  }
  device.errors.report(*whole);
  last_failure_ = whole;
  settle_failed_results(trace, failures);
}

}  // namespace torch_tpu
