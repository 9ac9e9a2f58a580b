#include "pjrt/compile_options.h"

#include <cstdint>

namespace torch_tpu::pjrt {
namespace {

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) {
    bytes.push_back(static_cast<char>(value | 0x80));
  }
  bytes.push_back(static_cast<char>(value));
  return bytes;
}

std::string integer_field(uint64_t number, int64_t value) { return varint(number << 3) + varint(value); }

std::string message_field(uint64_t number, const std::string& body) {
  return varint(number << 3 | 2) + varint(body.size()) + body;
}

// Field numbers of xla/pjrt/proto/compile_options.proto.
constexpr int kTupledArguments = 2;
constexpr int kBuildOptions = 3;
constexpr int kPortable = 4;
constexpr int kOverrides = 7;
constexpr int kDeviceOrdinal = 1;
constexpr int kReplicas = 4;
constexpr int kPartitions = 5;
constexpr int kMapKey = 1;
constexpr int kMapValue = 2;
constexpr int kBoolOverride = 2;
constexpr int kIntegerOverride = 3;

std::string flag(const std::string& name, int kind, int64_t value) {
  return message_field(kOverrides, message_field(kMapKey, name) + message_field(kMapValue, integer_field(kind, value)));
}

// By default the CPU plugin's maximum and minimum may drop a NaN, and its loops leave half of an AVX-512 unit idle.
std::string cpu_flags() {
  return flag("xla_cpu_enable_fast_min_max", kBoolOverride, 0) +
         flag("xla_cpu_prefer_vector_width", kIntegerOverride, 512);
}

}  // namespace

std::string compile_options(std::string_view platform_name, size_t argument_count) {
  // An omitted field reads as 0 and not as XLA's default, so all three are written.
  const std::string build =
      integer_field(kDeviceOrdinal, -1) + integer_field(kReplicas, 1) + integer_field(kPartitions, 1);
  const bool tupled = platform_name == "tpu" && argument_count > kMaxUntupledArguments;
  const std::string flags = platform_name == "cpu" ? cpu_flags() : "";
  return (tupled ? integer_field(kTupledArguments, 1) : "") + message_field(kBuildOptions, build) +
         integer_field(kPortable, 1) + flags;
}

}  // namespace torch_tpu::pjrt
