// c10d's many forms of each collective, in terms of the few of collectives.h.

#include "distributed/backend.h"

#include "distributed/collectives.h"

namespace torch_tpu::distributed {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Lists = std::vector<Tensors>;

// Whatever reads the results is recorded after the collective, so there is nothing to wait for.
class Done final : public c10d::Work {
 public:
  explicit Done(Tensors results) : results_(std::move(results)) { finish(); }

  Tensors result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  Tensors results_;
};

template <class Item>
const Item& only(const std::vector<Item>& items) {
  TORCH_CHECK_VALUE(items.size() == 1, "tpu_dist takes one tensor or list for each process, but got ", items.size());
  return items[0];
}

class Backend final : public c10d::Backend {
 public:
  Backend(int rank, int size, Collectives group) : c10d::Backend(rank, size), group_(std::move(group)) {}

  // NOLINTNEXTLINE(readability-const-return-type): c10d fixes the signature.
  const std::string getBackendName() const override { return "tpu_dist"; }
  void setTimeout(std::chrono::milliseconds timeout) override { group_.roll_call.set_timeout(timeout); }

  WorkPtr barrier(const c10d::BarrierOptions& /*options*/) override {
    return run({}, [&] { group_.roll_call.agree_on("barrier"); });
  }

  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return run(tensors, [&] { write(only(tensors), group_.broadcast(only(tensors), options.rootRank)); });
  }

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return run(tensors, [&] {
      for (const Tensor& x : tensors) {
        write(x, group_.reduce("all_reduce", x, options.reduceOp));
      }
    });
  }

  WorkPtr allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return allreduce(tensors, options);
  }

  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return run(tensors, [&] {
      const Tensor total = group_.reduce(with_root("reduce to", options.rootRank), only(tensors), options.reduceOp);
      if (options.rootRank == rank_) {
        write(only(tensors), total);
      }
    });
  }

  WorkPtr allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& /*options*/) override {
    return run(only(outputs), [&] { gather_into(only(outputs), only(inputs)); });
  }

  WorkPtr allgather_coalesced(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& /*options*/) override {
    return run({}, [&] {
      for (size_t i = 0; i < inputs.size(); ++i) {
        Tensors column;
        for (const Tensors& of_rank : outputs) {
          column.push_back(of_rank.at(i));
        }
        gather_into(column, inputs[i]);
      }
    });
  }

  WorkPtr _allgather_base(Tensor& output, Tensor& input, const c10d::AllgatherOptions& /*options*/) override {
    return run({output}, [&] { write(output, group_.all_gather(input)); });
  }

  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      _allgather_base(outputs.at(i), inputs[i], options);
    }
    return c10::make_intrusive<Done>(outputs);
  }

  WorkPtr reduce_scatter(Tensors& outputs, Lists& inputs, const c10d::ReduceScatterOptions& options) override {
    return run(outputs, [&] {
      const Tensors& parts = only(inputs);
      group_.check_one_for_each_rank("reduce_scatter", parts.size());
      int64_t start = 0;
      for (int rank = 0; rank < rank_; ++rank) {
        start += parts[rank].numel();
      }
      const Tensor total = group_.reduce("reduce_scatter", joined(parts), options.reduceOp);
      write(only(outputs), total.narrow(0, start, parts[rank_].numel()));
    });
  }

  WorkPtr _reduce_scatter_base(Tensor& output, Tensor& input, const c10d::ReduceScatterOptions& options) override {
    TORCH_CHECK_VALUE(input.numel() == output.numel() * size_,
                      "input tensor must be the same size as output size times world size");
    return run({output}, [&] {
      write(output, group_.reduce("reduce_scatter", input, options.reduceOp).reshape({size_, output.numel()})[rank_]);
    });
  }

  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      _reduce_scatter_base(outputs.at(i), inputs[i], options);
    }
    return c10::make_intrusive<Done>(outputs);
  }

  WorkPtr gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    const Tensors parts = options.rootRank == rank_ ? only(outputs) : Tensors(size_);
    return run(outputs.empty() ? Tensors() : outputs[0], [&] {
      group_.exchange(with_root("gather to", options.rootRank), only_at(options.rootRank, only(inputs)), parts);
    });
  }

  WorkPtr scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override {
    const Tensors parts = options.rootRank == rank_ ? only(inputs) : Tensors(size_);
    return run(outputs, [&] {
      group_.exchange(with_root("scatter from", options.rootRank), parts, only_at(options.rootRank, only(outputs)));
    });
  }

  WorkPtr alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& /*options*/) override {
    return run(outputs, [&] { group_.exchange("all_to_all", inputs, outputs); });
  }

  WorkPtr alltoall_base(Tensor& output, Tensor& input, Counts& output_rows, Counts& input_rows,
                        const c10d::AllToAllOptions& /*options*/) override {
    return run({output}, [&] { group_.exchange("all_to_all", split(input, input_rows), split(output, output_rows)); });
  }

  WorkPtr send(Tensors& tensors, int peer, int tag) override {
    check_tensor(only(tensors));
    const at::AutoDispatchBelowADInplaceOrView unrecorded;
    return group_.transport->send(tensors[0], checked_peer(peer), tag);
  }

  WorkPtr recv(Tensors& tensors, int peer, int tag) override {
    check_tensor(only(tensors));
    return group_.transport->receive(tensors[0], checked_peer(peer), tag);
  }

  WorkPtr recvAnysource(Tensors& tensors, int tag) override {
    check_tensor(only(tensors));
    return group_.transport->receive(tensors[0], Transport::kAnyRank, tag);
  }

 private:
  // As with NCCL, autograd does not see a collective's writes.
  template <class Body>
  WorkPtr run(Tensors results, const Body& body) {
    const at::AutoDispatchBelowADInplaceOrView unrecorded;
    const std::scoped_lock lock(mutex_);
    body();
    return c10::make_intrusive<Done>(std::move(results));
  }

  void gather_into(const Tensors& outputs, const Tensor& input) {
    group_.check_one_for_each_rank("all_gather", outputs.size());
    if (std::ranges::any_of(outputs, [&](const Tensor& output) { return output.numel() != input.numel(); })) {
      group_.exchange("all_gather", Tensors(size_, input), outputs);
      return;
    }
    const Tensor all = group_.all_gather(input);
    for (int rank = 0; rank < size_; ++rank) {
      write(outputs[rank], all[rank]);
    }
  }

  Tensors split(const Tensor& x, const Counts& rows) const {
    TORCH_CHECK_VALUE(!rows.empty() || (x.dim() > 0 && x.size(0) % size_ == 0),
                      "Tensor's dim 0 does not divide equally across group size");
    return x.split_with_sizes(rows.empty() ? Counts(size_, x.size(0) / size_) : rows);
  }

  Tensors only_at(int64_t rank, const Tensor& x) const {
    Tensors parts(size_);
    parts[group_.checked_rank(rank)] = x;
    return parts;
  }

  std::string with_root(const char* name, int64_t root) const {
    return c10::str(name, " rank ", group_.roll_call.name_of(group_.checked_rank(root)));
  }

  int checked_peer(int peer) const {
    TORCH_CHECK_VALUE(peer != rank_, "a rank cannot send to or receive from itself");
    return group_.checked_rank(peer);
  }

  Collectives group_;
  std::mutex mutex_;
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> make_backend(c10::intrusive_ptr<c10d::Store> store,
                                               const c10::intrusive_ptr<c10d::Backend>& gloo,
                                               const std::vector<int>& global_ranks, int64_t timeout_ms) {
  RollCall roll_call(std::move(store), gloo->getRank(), global_ranks, std::chrono::milliseconds(timeout_ms));
  return c10::make_intrusive<Backend>(
      gloo->getRank(), gloo->getSize(),
      Collectives(gloo->getSize(), std::move(roll_call), make_gloo_transport(gloo, global_ranks)));
}

}  // namespace torch_tpu::distributed
