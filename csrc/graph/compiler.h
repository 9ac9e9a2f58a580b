#pragma once

#include "graph/disk_cache.h"
#include "graph/program.h"
#include "graph/settings.h"
#include "pjrt/client.h"

namespace torch_tpu::graph {

struct Compiled {
  pjrt::LoadedExecutable executable;
  pjrt::MemoryNeeds memory;
};

// A program that is ready to launch.
struct Launchable {
  Binding binding;
  std::shared_ptr<const Compiled> compiled;
};

// Finds executables: by the trace key, then by the program key in memory and on disk, and last by compiling.
class Compiler {
 public:
  Compiler(const pjrt::Client& client, const Settings& settings);

  // Its outputs include `outputs`.
  std::shared_ptr<const Launchable> find(const Trace& trace, const std::vector<int32_t>& outputs);
  std::shared_ptr<const Launchable> prepare(Program program);
  // Compiles one op alone, to learn whether it is what the compiler refuses.
  std::optional<Failure> try_alone(const Fragment& fragment) const;

 private:
  // The executables of one trace key, which differ in their outputs.
  struct Variants {
    std::mutex mutex;
    std::vector<std::shared_ptr<const Launchable>> items;
  };

  std::shared_ptr<const Compiled> load_or_compile(const Hash& key, const Program& program);
  void dump(const Hash& key, const std::string& text) const;

  const pjrt::Client& client_;
  const Settings& settings_;
  // Everything besides the text that an executable depends on.
  Hash environment_;
  DiskCache disk_;
  BoundedCache<Variants> by_trace_;
  BoundedCache<const Compiled> by_program_;
};

}  // namespace torch_tpu::graph
