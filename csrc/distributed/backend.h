#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace torch_tpu::distributed {

// The c10d backend "tpu_dist" for the ranks of `gloo`. `global_ranks` names them in messages.
c10::intrusive_ptr<c10d::Backend> make_backend(c10::intrusive_ptr<c10d::Store> store,
                                               const c10::intrusive_ptr<c10d::Backend>& gloo,
                                               const std::vector<int>& global_ranks, int64_t timeout_ms);

}  // namespace torch_tpu::distributed
