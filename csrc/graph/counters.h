#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace torch_tpu::graph {

// What torch.tpu.stats() reports.
class Counters {
 public:
  std::atomic<int64_t> compiles = 0;
  std::atomic<int64_t> disk_hits = 0;
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> bucketed_launches = 0;
  std::atomic<int64_t> repaddings = 0;
  std::atomic<int64_t> donations = 0;
  std::atomic<int64_t> downloads = 0;
  std::atomic<int64_t> bytes_to_host = 0;
  std::atomic<int64_t> bytes_to_device = 0;
  std::atomic<int64_t> bytes_between_devices = 0;

  void count_fallback(const std::string& op);
  std::map<std::string, int64_t> fallbacks();
  // A program whose sizes change, and which is compiled for its true ones all the same.
  void count_unbucketed(const std::string& reason);
  std::map<std::string, int64_t> unbucketed();
  std::map<std::string, int64_t> totals();
  void reset();

 private:
  std::map<std::string, std::atomic<int64_t>*> by_name();

  std::mutex mutex_;
  std::map<std::string, int64_t> fallbacks_;
  std::map<std::string, int64_t> unbucketed_;
};

Counters& counters();

}  // namespace torch_tpu::graph
