#include "runtime/rehearsal.h"

#include <unordered_set>

#include "compile/size_cuts.h"
#include "diagnostics/progress_line.h"
#include "runtime/repadding.h"

namespace torch_tpu {
namespace {

class Rehearsal {
 public:
  explicit Rehearsal(Executor& executor) : executor_(executor), launch_count_(executor.device.launches.count()) {}

  int64_t run(const Trace& trace, const partition::Partition& partition) {
    std::vector<ValuePtr> held_by_the_user;
    std::vector<ValuePtr> values = partition::values_of(trace);
    for (ValuePtr& value : values) {
      // The trace and `values` hold a reference each.
      const bool is_held = value.use_count() > 2 ||
                           (std::holds_alternative<AllocationPtr>(value->state) && value->allocation().use_count() > 1);
      value = stand_in_for(*value);
      if (is_held) {
        held_by_the_user.push_back(value);
      }
    }
    const int64_t inputs = bytes_in_use_;
    Trace unlaunched;
    // An argument lives to the end of its statement, and while `values` lives, every temporary counts as a result.
    std::vector<DetachedNode> nodes = partition.nodes(trace, std::move(values));
    run_in_parts(unlaunched, std::move(nodes), partition.cuts(), [&](Trace& part) { go_through(part); });
    return compile_all() - inputs;
  }

 private:
  struct Launch {
    PreparedPtr prepared;
    // This is what is in use at the launch, less what the launch is given as donations.
    int64_t bytes_kept;
  };

  AllocationPtr allocate(const hlo::Type& type, const PaddingPtr& padding, const ShardingPtr& chosen,
                         const Allocation* like = nullptr) {
    const int64_t bytes = sharding::shard_bytes(executor_.device.mesh, stored_type(type, padding), chosen);
    auto allocation = std::make_shared<Allocation>(pjrt::Buffers(), bytes, bytes_in_use_);
    allocation->padding = padding;
    allocation->sharding = chosen;
    allocation->made_by = like != nullptr ? like->made_by : nullptr;
    allocation->launch = like != nullptr ? like->launch : launch_count_;
    return allocation;
  }

  ValuePtr stand_in_for(const LazyValue& value) {
    auto copy = std::make_shared<LazyValue>(value.type, value.state);
    copy->parameter_serial = value.parameter_serial.load();
    if (const auto* allocation = std::get_if<AllocationPtr>(&value.state)) {
      copy->state = allocate(*value.type, value.padding(), value.sharding(), allocation->get());
    }
    return copy;
  }

  // This follows Executor::run_part.
  void go_through(Trace& part) {
    std::vector<size_t> cuts = cuts_between_sources(part);
    if (cuts.empty() && (part.always_runs() || !part.live_results().empty())) {
      if (const Trace fills = trace_of_fills(input_fills(part)); !fills.nodes().empty()) {
        pretend_to_launch(fills, executor_.prepare(fills, Compiler::Sizes::kTrue));
      }
      const PreparedPtr prepared = executor_.prepare(part, Compiler::Sizes::kBucketed);
      cuts = prepared->cuts;
      if (cuts.empty()) {
        pretend_to_launch(part, prepared);
      }
    }
    if (!cuts.empty()) {
      run_in_parts(part, cuts, [&](Trace& smaller) { go_through(smaller); });
    }
  }

  void pretend_to_launch(const Trace& part, const PreparedPtr& prepared) {
    if (prepared->program && seen_.insert(prepared.get()).second) {
      started_count_ += executor_.start_build(prepared->program) ? 1 : 0;
    }
    const Binding& binding = prepared->binding;
    int64_t donated = 0;
    for (const Binding::Argument& argument : binding.inputs()) {
      const ValuePtr& value = part.entries()[argument.index].value;
      if (needs_repadding(*value, argument.padding)) {
        value->state = allocate(*value->type, argument.padding, argument.sharding, value->allocation().get());
      }
      donated += argument.donatable && !is_held_elsewhere(value) ? value->allocation()->bytes() : 0;
    }
    launches_.push_back({.prepared = prepared, .bytes_kept = bytes_in_use_ - donated});
    ++launch_count_;
    for (size_t i = 0; i < binding.outputs.size(); ++i) {
      if (const ValuePtr& value = part.entries()[binding.outputs[i]].value) {
        value->state = allocate(*value->type, binding.output_padding(i), binding.output_sharding(i));
        value->allocation()->made_by = binding.description;
      }
    }
  }

  // Returns the most memory that is in use during any launch.
  int64_t compile_all() {
    const ProgressLine progress(started_count_);
    std::unordered_map<const PreparedProgram*, pjrt::MemoryNeeds> needs;
    int64_t peak = 0;
    for (const auto& [prepared, bytes_kept] : launches_) {
      const auto [found, is_new] = needs.try_emplace(prepared.get());
      if (is_new) {
        found->second = executor_.compile(prepared)->compiled->memory;
      }
      peak = std::max(peak, bytes_kept + found->second.outputs + found->second.temporaries);
    }
    return peak;
  }

  Executor& executor_;
  std::atomic<int64_t> bytes_in_use_ = 0;
  uint64_t launch_count_;
  std::vector<Launch> launches_;
  std::unordered_set<const PreparedProgram*> seen_;
  size_t started_count_ = 0;
};

}  // namespace

int64_t rehearse(Executor& executor, const Trace& trace, const partition::Partition& partition) {
  return Rehearsal(executor).run(trace, partition);
}

}  // namespace torch_tpu
