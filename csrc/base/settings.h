#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace torch_tpu {

// Says whether bucketing or partitioning is done. kAlways does it to every program, in order to test it.
enum class PassMode : uint8_t { kOn, kOff, kAlways };

// Says whether tuned kernels are used. kInterpret takes a TPU's kernels in their interpreted form, on any platform.
enum class KernelMode : uint8_t { kOn, kOff, kInterpret };

// Says what the disk cache is for. kWarm fills it for processes that read it under kReadOnly. Both of those keep to the
// most general programs, and never compile a faster one for sizes that have stopped changing.
enum class CacheMode : uint8_t { kReadWrite, kReadOnly, kWarm };

// Holds the TORCH_TPU_* environment variables, which docs/settings.md describes.
struct Settings {
  std::string platform;
  std::string mesh;
  // This is 0 if no variable sets it.
  int device_count = 0;
  // An empty path turns the disk cache, or dumping, off.
  std::filesystem::path cache_dir;
  std::filesystem::path dump_dir;
  CacheMode cache_mode = CacheMode::kReadWrite;
  PassMode bucketing = PassMode::kOn;
  PassMode partitioning = PassMode::kOn;
  KernelMode kernels = KernelMode::kOn;
  bool fallback_is_error = false;
  bool launch_blocking = false;
  bool debug = false;
  // This says what is wrong with the first variable that could not be understood.
  std::string problem;

  static Settings from_environment();
};

}  // namespace torch_tpu
