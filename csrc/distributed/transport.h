#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace torch_tpu::distributed {

using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using Counts = std::vector<int64_t>;

// Moves tensors of the device between the ranks of one group. Before a collective, the ranks have agreed on it.
class Transport {
 public:
  static constexpr int kAnyRank = -1;

  virtual ~Transport() = default;

  // `x` is real, and `op` neither averages nor scales.
  virtual at::Tensor all_reduce(const at::Tensor& x, c10d::ReduceOp::RedOpType op) = 0;
  virtual at::Tensor broadcast(const at::Tensor& x, int root) = 0;
  // The result has a new first axis.
  virtual at::Tensor all_gather(const at::Tensor& x) = 0;
  // Cuts a flat tensor into a part for each rank, and joins the parts that arrive.
  virtual at::Tensor exchange(const at::Tensor& flat, const Counts& sent, const Counts& received) = 0;
  // These two return before the peer has come. `destination` is written when the work is waited for.
  virtual WorkPtr send(const at::Tensor& x, int peer, int tag) = 0;
  virtual WorkPtr receive(const at::Tensor& destination, int peer, int tag) = 0;
};

// For the CPU plugin, which has no network. The bytes pass through the host. `names` has each rank's global number.
std::unique_ptr<Transport> make_gloo_transport(c10::intrusive_ptr<c10d::Backend> gloo, std::vector<int> names);

}  // namespace torch_tpu::distributed
