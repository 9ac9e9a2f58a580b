#include "distributed/roll_call.h"

#include <iterator>
#include <sstream>

namespace torch_tpu::distributed {
namespace {

std::string key_of(int64_t round, size_t rank) { return c10::str(round, '/', rank); }

}  // namespace

void RollCall::wait_for(const std::vector<std::string>& keys, const std::string& collective) {
  try {
    store_->wait(keys, timeout_);
  } catch (const c10::DistNetworkError& error) {
    failure_ = c10::str("the group's store was lost before ", collective, ": ", error.what_without_backtrace());
  } catch (const std::exception&) {
    std::vector<int> absent;
    for (size_t rank = 0; rank < keys.size(); ++rank) {
      if (!store_->check({keys[rank]})) {
        absent.push_back(names_[rank]);
      }
    }
    if (!absent.empty()) {
      failure_ = c10::str(absent.size() == 1 ? "rank " : "ranks ", c10::Join(", ", absent), " did not come to ",
                          collective, " within ", std::chrono::duration<double>(timeout_).count(), " s");
    }
  }
  TORCH_CHECK_WITH(DistBackendError, failure_.empty(), failure_);
}

std::vector<RollCall::Numbers> RollCall::agree_on(const std::string& collective, const Numbers& own) {
  TORCH_CHECK_WITH(DistBackendError, failure_.empty(), "this process group failed earlier: ", failure_);
  const int64_t round = round_++;
  std::vector<std::string> keys(names_.size());
  for (size_t rank = 0; rank < keys.size(); ++rank) {
    keys[rank] = key_of(round, rank);
  }
  store_->set(keys[rank_], collective + '\n' + c10::Join(" ", own));
  wait_for(keys, collective);
  const std::vector<std::vector<uint8_t>> answers = store_->multiGet(keys);
  if (round > 0) {
    // Every rank has read it, or it would not have come to this round.
    store_->deleteKey(key_of(round - 1, rank_));
  }
  std::vector<Numbers> numbers;
  for (size_t rank = 0; rank < answers.size(); ++rank) {
    std::istringstream answer({answers[rank].begin(), answers[rank].end()});
    std::string theirs;
    std::getline(answer, theirs);
    TORCH_CHECK_WITH(DistBackendError, theirs == collective, "rank ", names_[rank], " called ", theirs, ", but rank ",
                     names_[rank_], " called ", collective);
    numbers.emplace_back(std::istream_iterator<int64_t>(answer), std::istream_iterator<int64_t>());
  }
  return numbers;
}

}  // namespace torch_tpu::distributed
