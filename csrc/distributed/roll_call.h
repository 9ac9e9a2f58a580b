#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

namespace torch_tpu::distributed {

// Makes sure on the host that every rank has come to the same collective. No transport survives one that has not.
class RollCall {
 public:
  using Numbers = std::vector<int64_t>;

  // `names` has each rank's global number.
  RollCall(c10::intrusive_ptr<c10d::Store> store, int rank, std::vector<int> names, std::chrono::milliseconds timeout)
      : store_(std::move(store)), rank_(rank), names_(std::move(names)), timeout_(timeout) {}

  // Returns each rank's `own` numbers. Throws, on every rank that came, unless all describe the collective alike.
  std::vector<Numbers> agree_on(const std::string& collective, const Numbers& own = {});
  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }
  int name_of(int rank) const { return names_[rank]; }

 private:
  void wait_for(const std::vector<std::string>& keys, const std::string& collective);

  c10::intrusive_ptr<c10d::Store> store_;
  int rank_;
  std::vector<int> names_;
  std::chrono::milliseconds timeout_;
  int64_t round_ = 0;
  // A rank that comes late would meet the wrong collective, so a timeout is final.
  std::string failure_;
};

}  // namespace torch_tpu::distributed
