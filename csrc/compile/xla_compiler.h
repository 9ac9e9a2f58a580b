#pragma once

#include <semaphore>

#include "base/settings.h"
#include "compile/compiled_program.h"
#include "compile/disk_cache.h"
#include "compile/environment.h"

namespace torch_tpu {

// Holds an executable that the plugin has compiled or loaded.
struct LoadedProgram final : CompiledProgram {
  explicit LoadedProgram(pjrt::LoadedExecutable executable) : executable(std::move(executable)) {}

  pjrt::LoadedExecutable executable;
  bool is_from_disk = false;
};

// Calls the plugin's compiler, behind the compilation cache on disk. Any thread may use it.
class XlaCompiler {
 public:
  XlaCompiler(const pjrt::Client& client, const Settings& settings, const hlo::Mesh& mesh)
      : client_(client),
        settings_(settings),
        mesh_(mesh),
        environment_(client),
        disk_(settings.cache_dir, DiskCache::kDefaultCapacity, settings.cache_mode == CacheMode::kReadOnly) {}

  // Returns the program key, which covers the text, the compile options and the environment.
  Hash key_of(const Program& program) const;
  // Returns a key that needs no printing, and that is the same on every rank which has this program.
  Hash function_key(const Program& program) const;
  // Writes the program to the folder of TORCH_TPU_DUMP, if that is set.
  void dump(const Program& program) const;

  // Returns a LoadedProgram, from disk or from the compiler. The work goes on if the wait for it is interrupted, and a
  // later call takes its result. A key has one executable at a time, which ranks that are threads need in order to
  // meet.
  CompiledPtr build(const Hash& key, const ProgramPtr& program);
  // Starts that work in the background, for a later `build` to take. Each core of the host does one such build at a
  // time.
  void start_build(const Hash& key, const ProgramPtr& program);
  // Compiles one op alone, and returns the failure if the compiler refuses it.
  std::optional<Failure> try_alone(const Fragment& fragment) const;

  DiskCache& disk() { return disk_; }
  const Environment& environment() const { return environment_; }

  const hlo::Mesh& mesh() const { return mesh_; }

 private:
  struct Build {
    std::shared_future<CompiledPtr> running;
    std::weak_ptr<CompiledProgram> finished;
    bool is_stored = false;
    // This has the cause of a build that was started ahead, as it was known then.
    std::optional<LogEvent> explained;
  };

  Build& started(const Hash& key, const ProgramPtr& program, bool waits_for_a_core);
  hlo::Module lowered(const Program& program) const;
  hlo::Dims devices_of(const Program& program) const;
  pjrt::Spread spread() const { return mesh_.spans_chips() ? pjrt::Spread::kPartitions : pjrt::Spread::kReplicas; }
  bool may_be_on_disk(const Program& program) const;
  std::shared_ptr<LoadedProgram> load_or_compile(const Hash& key, const Program& program);

  const pjrt::Client& client_;
  const Settings& settings_;
  const hlo::Mesh& mesh_;
  Environment environment_;
  DiskCache disk_;
  std::once_flag told_of_a_miss_;
  CompileHistory history_;
  std::counting_semaphore<> free_cores_{std::max(2U, std::thread::hardware_concurrency())};
  std::mutex builds_mutex_;
  std::map<std::string, Build> builds_;
};

}  // namespace torch_tpu
