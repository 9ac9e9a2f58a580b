#pragma once

#include <filesystem>
#include <mutex>
#include <optional>

#include "base/hash.h"

namespace torch_tpu {

// Stores serialized executables and notes on which sizes change, one file each, in a folder that processes share. Any
// trouble with the folder counts as a miss.
class DiskCache {
 public:
  static constexpr uintmax_t kDefaultCapacity = uintmax_t{4} << 30;

  // An empty path gives a cache that holds nothing.
  explicit DiskCache(std::filesystem::path folder, uintmax_t capacity_bytes = kDefaultCapacity,
                     bool is_read_only = false);

  bool enabled() const { return !folder_.empty(); }
  bool is_read_only() const { return is_read_only_; }
  // Returns whether the key has a file, without checking what is in it.
  bool contains(const Hash& key) const;
  std::optional<std::string> load(const Hash& key) const;
  void store(const Hash& key, std::string_view payload);

 private:
  std::filesystem::path file_of(const Hash& key) const;
  void evict();

  std::filesystem::path folder_;
  uintmax_t capacity_;
  bool is_read_only_;
  std::mutex mutex_;
  // This process may write this many bytes before it measures the folder again.
  uintmax_t allowance_ = 0;
};

}  // namespace torch_tpu
