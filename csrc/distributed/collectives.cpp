#include "distributed/collectives.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

namespace torch_tpu::distributed {
namespace {

using at::Tensor;
using Op = c10d::ReduceOp;

constexpr std::array kOpNames = {"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR", "PREMUL_SUM"};

std::string described(const std::string& name, const Tensor& x) {
  check_tensor(x);
  return c10::str(name, " of ", x.numel(), " elements of ", x.scalar_type());
}

bool is_sum(const Op& op) { return op.op_ == Op::SUM || op.op_ == Op::AVG || op.op_ == Op::PREMUL_SUM; }

void check_reduction(const Tensor& x, const Op& op) {
  TORCH_CHECK_VALUE(op.op_ < kOpNames.size(), "unknown reduce op");
  const bool is_inexact = x.is_floating_point() || x.is_complex();
  const bool is_bitwise = op.op_ == Op::BAND || op.op_ == Op::BOR || op.op_ == Op::BXOR;
  const bool scales = is_sum(op) && op.op_ != Op::SUM;
  const bool suits = is_inexact ? !is_bitwise && (is_sum(op) || !x.is_complex())
                                : op.op_ != Op::PREMUL_SUM && !(scales && x.scalar_type() == at::kBool);
  TORCH_CHECK_TYPE(suits, "Cannot use ReduceOp.", kOpNames.at(op.op_), " with ", x.scalar_type(), " tensors");
}

Tensor premultiplied(const Tensor& x, const Op& op) {
  const auto* factor = dynamic_cast<const c10d::PreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK_VALUE(factor != nullptr, "ReduceOp.PREMUL_SUM needs a factor");
  return factor->tensor_factor.defined() ? x.mul(factor->tensor_factor.reshape({})) : x.mul(factor->double_factor);
}

// Narrow floats add up in float32, and every transport has these dtypes.
at::ScalarType reduced_in(const Tensor& x) {
  if (x.is_floating_point()) {
    return x.element_size() < 4 ? at::kFloat : x.scalar_type();
  }
  return x.element_size() < 4 ? at::kInt : x.scalar_type();
}

Counts counts_of(const Collectives::Tensors& parts) {
  Counts counts;
  for (const Tensor& part : parts) {
    counts.push_back(part.defined() ? part.numel() : 0);
  }
  return counts;
}

}  // namespace

void check_tensor(const Tensor& x) {
  TORCH_CHECK_VALUE(x.is_privateuseone(), "tpu_dist moves \"tpu\" tensors, but got one on ", x.device(),
                    R"(; init_process_group("cpu:gloo,tpu:tpu_dist") serves both)");
  TORCH_CHECK_NOT_IMPLEMENTED(x.layout() == at::kStrided, "tpu_dist does not move tensors of layout ", x.layout());
}

void write(const Tensor& destination, const Tensor& result) {
  check_tensor(destination);
  TORCH_CHECK_VALUE(destination.dtype() == result.dtype() && destination.numel() == result.numel(),
                    "the output should have ", result.numel(), " elements of ", result.scalar_type(), ", but has ",
                    destination.numel(), " of ", destination.scalar_type());
  if (!destination.is_same(result)) {
    destination.copy_(result.reshape(destination.sizes()));
  }
}

Tensor joined(const std::vector<Tensor>& parts) {
  std::vector<Tensor> flat;
  for (const Tensor& part : parts) {
    if (part.defined()) {
      flat.push_back(part.reshape(-1));
      TORCH_CHECK_TYPE(part.dtype() == flat[0].dtype(), "the tensors of a collective must have one dtype");
    }
  }
  return flat.size() <= 1 ? (flat.empty() ? Tensor() : flat[0]) : at::cat(flat);
}

int Collectives::checked_rank(int64_t rank) const {
  TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "a group of ", size_, " has no rank ", rank);
  return static_cast<int>(rank);
}

void Collectives::check_one_for_each_rank(const std::string& name, size_t count) const {
  TORCH_CHECK_VALUE(std::cmp_equal(count, size_), name, " needs a tensor for each of ", size_, " ranks, but got ",
                    count);
}

Tensor Collectives::reduce(const std::string& name, const Tensor& x, const Op& op) {
  check_reduction(x, op);
  Tensor own = x.is_complex() ? at::view_as_real(x.resolve_conj()) : x;
  own = own.to(reduced_in(own));
  own = op.op_ == Op::PREMUL_SUM ? premultiplied(own, op) : own;
  roll_call.agree_on(described(c10::str(name, '(', kOpNames.at(op.op_), ')'), x));
  Tensor result = transport->all_reduce(own, is_sum(op) ? Op::SUM : op.op_);
  if (op.op_ == Op::AVG) {
    result = result.is_floating_point() ? result.div(size_) : result.div(size_, "trunc");
  }
  return x.is_complex() ? at::view_as_complex(result) : result.to(x.scalar_type());
}

Tensor Collectives::broadcast(const Tensor& x, int64_t root) {
  roll_call.agree_on(described(c10::str("broadcast from rank ", roll_call.name_of(checked_rank(root))), x));
  return transport->broadcast(x, checked_rank(root));
}

Tensor Collectives::all_gather(const Tensor& x) {
  roll_call.agree_on(described("all_gather", x));
  return transport->all_gather(x);
}

void Collectives::exchange(const std::string& name, const Tensors& inputs, const Tensors& outputs) {
  check_one_for_each_rank(name, inputs.size());
  check_one_for_each_rank(name, outputs.size());
  const Counts sent = counts_of(inputs);
  const Counts received = counts_of(outputs);
  Tensor flat = joined(inputs);
  if (!flat.defined()) {
    flat = std::ranges::find_if(outputs, &Tensor::defined)->new_empty({0});
  }
  check_tensor(flat);
  Counts both = sent;
  both.insert(both.end(), received.begin(), received.end());
  const std::vector<Counts> all = roll_call.agree_on(c10::str(name, " of ", flat.scalar_type()), both);
  for (int from = 0; from < size_; ++from) {
    for (int to = 0; to < size_; ++to) {
      TORCH_CHECK_WITH(DistBackendError, all[from][to] == all[to][size_ + from], "in ", name, ", rank ",
                       roll_call.name_of(from), " sends ", all[from][to], " elements to rank ", roll_call.name_of(to),
                       ", which expects ", all[to][size_ + from]);
    }
  }
  const Tensors parts = transport->exchange(flat, sent, received).split_with_sizes(received);
  for (int rank = 0; rank < size_; ++rank) {
    if (outputs[rank].defined()) {
      write(outputs[rank], parts[rank]);
    }
  }
}

}  // namespace torch_tpu::distributed
