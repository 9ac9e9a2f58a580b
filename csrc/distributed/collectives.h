#pragma once

#include "distributed/roll_call.h"
#include "distributed/transport.h"

namespace torch_tpu::distributed {

// A group's collectives as functions of tensors. Each checks its arguments, and that the other ranks agree.
class Collectives {
 public:
  using Tensors = std::vector<at::Tensor>;

  Collectives(int size, RollCall roll_call, std::unique_ptr<Transport> transport)
      : roll_call(std::move(roll_call)), transport(std::move(transport)), size_(size) {}

  // `name` is the user's call, for messages.
  at::Tensor reduce(const std::string& name, const at::Tensor& x, const c10d::ReduceOp& op);
  at::Tensor broadcast(const at::Tensor& x, int64_t root);
  at::Tensor all_gather(const at::Tensor& x);
  // Sends inputs[r] to rank r, and writes what rank r sends into outputs[r]. Undefined tensors count as empty.
  void exchange(const std::string& name, const Tensors& inputs, const Tensors& outputs);

  int checked_rank(int64_t rank) const;
  void check_one_for_each_rank(const std::string& name, size_t count) const;

  RollCall roll_call;
  std::unique_ptr<Transport> transport;

 private:
  int size_;
};

void check_tensor(const at::Tensor& x);
// Element for element, in row-major order.
void write(const at::Tensor& destination, const at::Tensor& result);
at::Tensor joined(const std::vector<at::Tensor>& parts);

}  // namespace torch_tpu::distributed
