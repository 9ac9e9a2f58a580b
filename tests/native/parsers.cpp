// These C functions expose the core's parsers to tests/runtime/test_parsers.py. Each returns text that lasts until the
// next call.

#include <array>
#include <bit>

#include "base/settings.h"
#include "bucketing/symbolic_shapes.h"
#include "compile/disk_cache.h"

namespace bucketing = torch_tpu::bucketing;
using torch_tpu::DiskCache;
using torch_tpu::Hash;
using torch_tpu::Settings;

namespace {

struct Bytes {
  // The pointer is null if there is no result.
  const char* data = nullptr;
  size_t size = 0;
};

Bytes kept(std::string text) {
  static std::string last;
  last = std::move(text);
  return {.data = last.data(), .size = last.size()};
}

Hash key_of(uint64_t high, uint64_t low) { return std::bit_cast<Hash>(std::array{low, high}); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Bytes store_entry(const char* folder, uint64_t high, uint64_t low, const char* payload, size_t size) {
  DiskCache(folder).store(key_of(high, low), {payload, size});
  return {};
}

Bytes load_entry(const char* folder, uint64_t high, uint64_t low) {
  const auto payload = DiskCache(folder).load(key_of(high, low));
  return payload ? kept(*payload) : Bytes();
}

// Parses the symbolic shapes that the bytes hold, and returns them written out again.
Bytes rewrite_shapes(const char* data, size_t size, size_t count) {
  std::string written;
  for (std::string_view rest(data, size); const auto shapes = bucketing::SymbolicShapes::parse(rest, count);) {
    shapes->append_to(written);
  }
  return kept(written);
}

Bytes read_settings() {
  const auto settings = Settings::from_environment();
  std::string text;
  for (const int number : {settings.device_count, static_cast<int>(settings.bucketing),
                           static_cast<int>(settings.cache_mode), static_cast<int>(settings.partitioning),
                           int{settings.fallback_is_error}, int{settings.launch_blocking}, int{settings.debug}}) {
    text += std::to_string(number) + " ";
  }
  return kept(text + settings.problem);
}
}
#pragma GCC visibility pop
