#include "compile/xla_compiler.h"

#include <fstream>

#include "compile/host_calls.h"
#include "compile/workarounds.h"
#include "diagnostics/counters.h"
#include "diagnostics/events.h"
#include "diagnostics/progress_line.h"
#include "pjrt/compile_options.h"

namespace torch_tpu {
namespace {

constexpr int64_t kMaxUnclaimedBuilds = 256;

std::string described(const Program& program) {
  return *program.binding.description + (program.binding.is_bucketed ? ", bucketed" : "");
}

pjrt::MemoryNeeds memory_needs(const pjrt::LoadedExecutable& executable, const hlo::Module& module,
                               const hlo::Mesh& mesh) {
  try {
    return executable.unloaded().memory_needs();
  } catch (const pjrt::Error& error) {
    if (error.code() != PJRT_Error_Code_UNIMPLEMENTED) {
      throw;
    }
  }
  // The plugin does not tell, so this counts the results alone.
  const std::vector<hlo::Type> results = types_of(module.entry, module.entry.body.results);
  pjrt::MemoryNeeds needs;
  std::ranges::for_each(results, [&](const hlo::Type& type) { needs.outputs += sharding::shard_bytes(mesh, type); });
  std::ranges::for_each(module.aliases, [&](int output) {
    needs.aliased += output >= 0 ? sharding::shard_bytes(mesh, results[output]) : 0;
  });
  return needs;
}

}  // namespace

// Where the host moves the bytes, each rank runs a program for one device.
hlo::Dims XlaCompiler::devices_of(const Program& program) const {
  if (mesh_.spans_chips()) {
    return mesh_.devices;
  }
  return program.binding.host_collectives.empty() ? program.module.devices : hlo::Dims();
}

// Returns the module as this client's compiler gets it.
hlo::Module XlaCompiler::lowered(const Program& program) const {
  const bool calls_host = !program.binding.host_collectives.empty();
  hlo::Module module = program.lowered(mesh_, [&](const hlo::Function& entry) {
    return calls_host ? safe_for(client_, with_calls_to_host(entry, program.binding)) : safe_for(client_, entry);
  });
  module.devices.resize(calls_host ? 0 : module.devices.size());
  return module;
}

Hash XlaCompiler::key_of(const Program& program) const {
  return Hash(environment_.whole)
      .add(pjrt::compile_options(client_.platform_name(), program.binding.arguments.size(),
                                 client_.assignment(devices_of(program)), spread()))
      .add(print(lowered(program)));
}

Hash XlaCompiler::function_key(const Program& program) const {
  Hash key = hash_of(program.module.entry).add(program.module.devices);
  // The host's calls fit each other however each rank compiles them.
  if (program.binding.host_collectives.empty()) {
    key.add(environment_.shared);
  }
  std::ranges::for_each(program.module.aliases, [&](int alias) { key.add(alias); });
  for (size_t i = 0; !program.binding.output_shardings.empty() && i < program.binding.arguments.size(); ++i) {
    const ShardingPtr& chosen = program.binding.arguments[i].sharding;
    key.add(chosen ? *chosen : hlo::Sharding());
  }
  return key;
}

// libtpu may reload a program for some of a slice's chips as if they lay at its origin. A program for one chip is
// checked when it is loaded, but a rank cannot see where the other replicas of a larger one land.
bool XlaCompiler::may_be_on_disk(const Program& program) const {
  const size_t replicas = devices_of(program).size();
  return disk_.enabled() &&
         (client_.platform_name() != "tpu" || replicas <= 1 || replicas == client_.all_devices().size());
}

void XlaCompiler::dump(const Program& program) const {
  if (settings_.dump_dir.empty()) {
    return;
  }
  std::error_code error;
  std::filesystem::create_directories(settings_.dump_dir, error);
  const std::filesystem::path file = settings_.dump_dir / (key_of(program).hex() + ".mlir");
  if (!(std::ofstream(file) << program.text(hlo::Labels::kPrinted, mesh_) << std::flush)) {
    tell_user("cannot write " + file.string());
  }
}

std::shared_ptr<LoadedProgram> XlaCompiler::load_or_compile(const Hash& key, const Program& program) {
  const auto debug = [&, start = std::chrono::steady_clock::now()](const std::string& event) {
    if (settings_.debug) {
      const auto elapsed = (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1);
      tell_user(key.hex() + " after " + std::to_string(elapsed) + " ms: " + event);
    }
  };
  try {
    // A stored executable has the source lines of another run, or none, and `explain` reads them off its collectives.
    const bool needs_own_lines = mesh_.spans_chips() && is_diagnosing(kEvents);
    if (const auto stored = may_be_on_disk(program) && !needs_own_lines ? disk_.load(key) : std::nullopt) {
      auto loaded = std::make_shared<LoadedProgram>(client_.load(*stored, devices_of(program)));
      loaded->is_from_disk = true;
      ++counters().disk_hits;
      debug("loaded " + described(program));
      return loaded;
    }
  } catch (const pjrt::Error& error) {
    debug(std::string("cannot load the cached executable: ") + error.what());
  }
  if (disk_.is_read_only()) {
    std::call_once(told_of_a_miss_, [&] {
      tell_user("the read-only cache lacks " + described(program) +
                ", so it is compiled now. TORCH_TPU_DEBUG=1 prints every compile");
    });
  }
  auto compiled = std::make_shared<LoadedProgram>(client_.compile(
      print(lowered(program), hlo::Labels::kPrinted), program.binding.arguments.size(), devices_of(program), spread()));
  ++counters().compiles;
  try {
    if (may_be_on_disk(program) && !disk_.is_read_only()) {
      disk_.store(key, compiled->executable.unloaded().serialize());
    }
  } catch (const pjrt::Error& error) {
    debug(std::string("cannot cache the executable: ") + error.what());
  }
  debug("compiled " + described(program));
  return compiled;
}

// The caller holds `builds_mutex_`.
XlaCompiler::Build& XlaCompiler::started(const Hash& key, const ProgramPtr& program, bool waits_for_a_core) {
  // The results of builds that nobody came for are dropped once there are many.
  const bool is_crowded = std::ranges::count_if(builds_, [](const auto& entry) {
                            return entry.second.running.valid();
                          }) > kMaxUnclaimedBuilds;
  std::erase_if(builds_, [&](const auto& entry) {
    const Build& build = entry.second;
    return build.running.valid()
               ? is_crowded && build.running.wait_for(std::chrono::seconds(0)) == std::future_status::ready
               : build.finished.expired();
  });
  Build& build = builds_[key.hex()];
  if (build.running.valid()) {
    return build;
  }
  if (const CompiledPtr finished = build.finished.lock()) {
    std::promise<CompiledPtr> ready;
    ready.set_value(finished);
    build.running = ready.get_future();
    return build;
  }
  build.is_stored = disk_.contains(key);
  build.running = in_background([this, key, program, waits_for_a_core]() -> CompiledPtr {
    std::shared_ptr<void> core;
    if (waits_for_a_core) {
      free_cores_.acquire();
      core = {nullptr, [this](void*) { free_cores_.release(); }};
    }
    const auto loaded = load_or_compile(key, *program);
    loaded->memory = memory_needs(loaded->executable, program->module, mesh_);
    return loaded;
  });
  return build;
}

void XlaCompiler::start_build(const Hash& key, const ProgramPtr& program) {
  const std::scoped_lock lock(builds_mutex_);
  Build& build = started(key, program, /*waits_for_a_core=*/true);
  // The parts of one trace are not recompiles of each other, so each is compared only with what came before them all.
  if (program->replaces_parts) {
    build.explained = {.cause = "steady", .difference = "The step has kept coming, so one program replaces its parts"};
  } else if (is_diagnosing(kEvents)) {
    history_.explain(program->summary.get(), build.explained.emplace());
  }
}

CompiledPtr XlaCompiler::build(const Hash& key, const ProgramPtr& program) {
  std::unique_lock lock(builds_mutex_);
  if (CompiledPtr finished = builds_[key.hex()].finished.lock()) {
    builds_[key.hex()].running = {};
    return finished;
  }
  Build& build = started(key, program, /*waits_for_a_core=*/false);
  const std::optional<LogEvent> explained = std::exchange(build.explained, std::nullopt);
  const bool is_stored = build.is_stored;
  const std::shared_future<CompiledPtr> running = build.running;
  lock.unlock();

  Span span(is_stored ? LogEvent::Kind::kLoad : LogEvent::Kind::kCompile);
  LogEvent* event = span.event();
  if (event != nullptr) {
    event->what = described(*program);
    if (explained) {
      event->cause = explained->cause;
      event->difference = explained->difference;
      event->cause_location = explained->cause_location;
    } else {
      history_.explain(program->summary.get(), *event);
    }
  }
  ProgressLine::wait_for(running, program->parameters);
  lock.lock();
  // A failure is forgotten here, so that the next call tries again.
  builds_[key.hex()].running = {};
  builds_[key.hex()].finished = running.get();
  if (event != nullptr && !static_cast<const LoadedProgram&>(*running.get()).is_from_disk) {
    event->kind = LogEvent::Kind::kCompile;
  }
  history_.remember(program->summary);
  return running.get();
}

std::optional<Failure> XlaCompiler::try_alone(const Fragment& fragment) const {
  try {
    interruptibly([this, text = hlo::print({safe_for(client_, fragment.function)}),
                   count = fragment.function.body.parameters.size()] { client_.compile(text, count); });
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return Failure::from(error, "compiling " + fragment.name + " failed");
  }
}

}  // namespace torch_tpu
