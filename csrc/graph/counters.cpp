#include "graph/counters.h"

namespace torch_tpu::graph {

std::map<std::string, std::atomic<int64_t>*> Counters::by_name() {
  return {{"compiles", &compiles},
          {"disk_hits", &disk_hits},
          {"launches", &launches},
          {"bucketed_launches", &bucketed_launches},
          {"repaddings", &repaddings},
          {"donations", &donations},
          {"downloads", &downloads},
          {"bytes_to_host", &bytes_to_host},
          {"bytes_to_device", &bytes_to_device},
          {"bytes_between_devices", &bytes_between_devices}};
}

void Counters::count_fallback(const std::string& op) {
  const std::scoped_lock lock(mutex_);
  ++fallbacks_[op];
}

std::map<std::string, int64_t> Counters::fallbacks() {
  const std::scoped_lock lock(mutex_);
  return fallbacks_;
}

void Counters::count_unbucketed(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  ++unbucketed_[reason];
}

std::map<std::string, int64_t> Counters::unbucketed() {
  const std::scoped_lock lock(mutex_);
  return unbucketed_;
}

std::map<std::string, int64_t> Counters::totals() {
  std::map<std::string, int64_t> totals;
  for (const auto& [name, counter] : by_name()) {
    totals[name] = *counter;
  }
  return totals;
}

void Counters::reset() {
  for (const auto& [name, counter] : by_name()) {
    *counter = 0;
  }
  const std::scoped_lock lock(mutex_);
  fallbacks_.clear();
  unbucketed_.clear();
}

Counters& counters() {
  static auto& instance = *new Counters;
  return instance;
}

}  // namespace torch_tpu::graph
