#pragma once

#include "compile/changing_axes.h"
#include "compile/executable_cache.h"

namespace torch_tpu {

// Turns a trace into a program, and buckets the sizes that change. All devices and threads share one.
class Compiler {
 public:
  enum class Sizes : uint8_t { kBucketed, kTrue };

  // A thread sets this while it pads its inputs to a few sizes, which buckets would only pad a second time.
  static inline thread_local bool thread_pads_itself = false;

  Compiler(const pjrt::Client& client, const Settings& settings, const hlo::Mesh& mesh)
      : mode_(settings.bucketing),
        partitioning_(settings.partitioning),
        cache_mode_(settings.cache_mode),
        xla_(client, settings, mesh),
        cache_(xla_) {}

  // Returns the cache's entry for the trace, whose outputs include `outputs`, or null.
  PreparedPtr find(const Trace& trace, const std::vector<int32_t>& outputs, Sizes sizes) {
    return cache_.find(trace_key(trace, sizes), outputs);
  }
  // Makes and stores that entry. Its program is not compiled yet.
  PreparedPtr prepare(const Trace& trace, const std::vector<int32_t>& outputs, Sizes sizes);

  ExecutableCache& cache() { return cache_; }
  XlaCompiler& xla() { return xla_; }

  // Returns whether a step that keeps coming gets a faster program of its own, at the price of another compile.
  bool specializes() const { return cache_mode_ == CacheMode::kReadWrite; }

  // Tests use this to compare padded programs with static ones. Returns the previous mode.
  PassMode exchange_bucketing(PassMode mode) { return mode_.exchange(mode); }
  PassMode partitioning() const { return partitioning_; }
  PassMode exchange_partitioning(PassMode mode) { return partitioning_.exchange(mode); }
  // Tests use this so as not to depend on the sizes and paths that earlier ones had. Each call begins a new era.
  void forget_sizes() {
    ++era_;
    changing_axes_.clear();
  }
  uint64_t era() const { return era_; }

 private:
  PassMode mode_for(Sizes sizes) const {
    return sizes == Sizes::kTrue || thread_pads_itself ? PassMode::kOff : mode_.load();
  }
  Hash trace_key(const Trace& trace, Sizes sizes) const {
    return trace.key().add(era_ << 8 | static_cast<uint64_t>(mode_for(sizes)));
  }
  PreparedProgram with_changing_sizes_padded(const Trace& trace, Program program);
  bucketing::SymbolicShapes choose_shapes(const Trace& trace, const Program& program,
                                          const bucketing::ShapeSignature& signature, SizeHistory& history);
  bool needs_no_compile(const Trace& trace, const Program& program, const bucketing::ShapeSignature& signature,
                        const bucketing::SymbolicShapes& shapes);

  std::atomic<PassMode> mode_;
  std::atomic<PassMode> partitioning_;
  CacheMode cache_mode_;
  std::atomic<uint64_t> era_ = 0;
  XlaCompiler xla_;
  ExecutableCache cache_;
  BoundedCache<SizeHistory> histories_{512};
  ChangingAxes changing_axes_;
};

}  // namespace torch_tpu
