#include "base/settings.h"

#include <charconv>
#include <cstdlib>

namespace torch_tpu {
namespace {

constexpr int kMaxDeviceCount = 64;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path default_cache_dir() {
  if (const std::filesystem::path base = variable("XDG_CACHE_HOME"); base.is_absolute()) {
    return base / "torch_tpu";
  }
  const std::filesystem::path home = variable("HOME");
  return home.empty() ? home : home / ".cache/torch_tpu";
}

// Returns an absolute path, because the working directory may change later.
std::filesystem::path anchored(const std::filesystem::path& path) {
  std::error_code error;
  return path.empty() ? path : std::filesystem::absolute(path, error);
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  const auto refuse = [&](const char* name, const std::string& allowed) {
    if (settings.problem.empty()) {
      settings.problem = std::string(name) + " must be " + allowed + ", but is \"" + variable(name) + "\"";
    }
  };
  const auto choice = [&](const char* name, const std::string& off, const std::string& on) {
    const std::string value = variable(name);
    if (!value.empty() && value != off && value != on) {
      refuse(name, off + " or " + on);
    }
    return value == on;
  };
  // Returns the position of the value among `usual`, `second` and `third`. That is the order of the modes' enumerators.
  const auto one_of = [&](const char* name, const std::string& usual, const std::string& second,
                          const std::string& third) {
    const std::string value = variable(name);
    if (!value.empty() && value != usual && value != second && value != third) {
      refuse(name, second + ", " + usual + " or " + third);
    }
    return value == second ? 1 : value == third ? 2 : 0;
  };
  const auto mode = [&](const char* name, const std::string& other) { return one_of(name, "1", "0", other); };

  settings.platform = variable("TORCH_TPU_PLATFORM");
  settings.mesh = variable("TORCH_TPU_MESH");
  // Under torchrun, each rank expects a device with its local rank's number.
  const char* count_name = variable("TORCH_TPU_DEVICE_COUNT").empty() ? "LOCAL_WORLD_SIZE" : "TORCH_TPU_DEVICE_COUNT";
  if (const std::string count = variable(count_name); !count.empty()) {
    const char* end = std::from_chars(count.data(), count.data() + count.size(), settings.device_count).ptr;
    if (*end != '\0' || settings.device_count < 1 || settings.device_count > kMaxDeviceCount) {
      settings.device_count = 0;
      refuse(count_name, "a number from 1 to " + std::to_string(kMaxDeviceCount));
    }
  }
  const char* cache_dir = std::getenv("TORCH_TPU_CACHE_DIR");
  settings.cache_dir = anchored(cache_dir != nullptr ? cache_dir : default_cache_dir());
  settings.cache_mode = static_cast<CacheMode>(one_of("TORCH_TPU_CACHE_MODE", "read-write", "read-only", "warm"));
  settings.dump_dir = anchored(variable("TORCH_TPU_DUMP"));
  settings.bucketing = static_cast<PassMode>(mode("TORCH_TPU_BUCKETING", "always"));
  settings.partitioning = static_cast<PassMode>(mode("TORCH_TPU_PARTITIONING", "always"));
  settings.kernels = static_cast<KernelMode>(mode("TORCH_TPU_KERNELS", "interpret"));
  settings.fallback_is_error = choice("TORCH_TPU_FALLBACK", "warn", "error");
  settings.launch_blocking = choice("TORCH_TPU_LAUNCH_BLOCKING", "0", "1");
  settings.debug = choice("TORCH_TPU_DEBUG", "0", "1");
  return settings;
}

}  // namespace torch_tpu
