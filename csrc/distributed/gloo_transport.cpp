#include <ATen/ops/empty.h>

#include <future>
#include <thread>

#include "distributed/transport.h"

namespace torch_tpu::distributed {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Gloo = c10::intrusive_ptr<c10d::Backend>;

// Gloo aborts the process if more arrives than was asked for, so each message follows a header. Headers take the even
// tags, and each message has an odd one of its own.
enum Header : uint8_t { kDtype, kCount, kTag, kHeaderSize };
constexpr int kTags = 1 << 30;

Tensor on_host(const Tensor& x) { return at::empty(x.sizes(), x.options().device(at::kCPU)).copy_(x); }
// As bytes, which Gloo moves whatever the dtype.
Tensor bytes_of(const Tensor& host) { return host.view(-1).view(at::kByte); }

// Runs `finish`, which gives the source's rank, at the first wait.
class Transfer final : public c10d::Work {
 public:
  Transfer(std::string description, std::function<int()> finish)
      : description_(std::move(description)), finish_(std::move(finish)) {}

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    try {
      if (const auto finish = std::exchange(finish_, nullptr)) {
        source_ = finish();
      }
    } catch (const c10::Error& error) {
      fail(error.what_without_backtrace());
    } catch (const std::exception& error) {
      fail(error.what());
    }
    finishAndThrow(exception());
    return true;
  }

  int sourceRank() const override { return source_; }

 private:
  void fail(const char* cause) {
    finish(std::make_exception_ptr(
        c10::DistBackendError({__func__, __FILE__, __LINE__}, description_ + " failed: " + cause)));
  }

  std::string description_;
  std::function<int()> finish_;
  int source_ = Transport::kAnyRank;
};

class GlooTransport final : public Transport {
 public:
  GlooTransport(Gloo gloo, std::vector<int> names) : gloo_(std::move(gloo)), names_(std::move(names)) {}

  Tensor all_reduce(const Tensor& x, c10d::ReduceOp::RedOpType op) override {
    Tensors host = {on_host(x)};
    gloo_->allreduce(host, {.reduceOp = op})->wait();
    return host[0].to(x.device());
  }

  Tensor broadcast(const Tensor& x, int root) override {
    const bool is_root = root == gloo_->getRank();
    const Tensor host = is_root ? on_host(x) : at::empty(x.sizes(), x.scalar_type());
    Tensors bytes = {bytes_of(host)};
    gloo_->broadcast(bytes, {.rootRank = root})->wait();
    return is_root ? x : host.to(x.device());
  }

  Tensor all_gather(const Tensor& x) override {
    Counts sizes = x.sizes().vec();
    sizes.insert(sizes.begin(), gloo_->getSize());
    const Tensor all = at::empty(sizes, x.scalar_type());
    Tensor output = bytes_of(all);
    Tensor input = bytes_of(on_host(x));
    gloo_->_allgather_base(output, input)->wait();
    return all.to(x.device());
  }

  Tensor exchange(const Tensor& flat, const Counts& sent, const Counts& received) override {
    const auto in_bytes = [&](Counts counts) {
      std::ranges::for_each(counts, [&](int64_t& count) { count *= flat.element_size(); });
      return counts;
    };
    const Tensor all = at::empty({c10::sum_integers(received)}, flat.scalar_type());
    Tensor output = bytes_of(all);
    Tensor input = bytes_of(on_host(flat));
    Counts output_sizes = in_bytes(received);
    Counts input_sizes = in_bytes(sent);
    gloo_->alltoall_base(output, input, output_sizes, input_sizes)->wait();
    return all.to(flat.device());
  }

  WorkPtr send(const Tensor& x, int peer, int tag) override {
    const auto own_tag = static_cast<int>(2 * (sent_++ % kTags) + 1);
    Tensors header = {at::empty({kHeaderSize}, at::kLong)};
    std::ranges::copy(std::array<int64_t, kHeaderSize>{static_cast<int64_t>(x.scalar_type()), x.numel(), own_tag},
                      header[0].data_ptr<int64_t>());
    Tensors bytes = {bytes_of(on_host(x))};
    const std::array works = {gloo_->send(header, peer, header_tag(tag)), gloo_->send(bytes, peer, own_tag)};
    return c10::make_intrusive<Transfer>("sending to " + name_of(peer), [works] {
      std::ranges::for_each(works, [](const WorkPtr& work) { work->wait(); });
      return kAnyRank;
    });
  }

  WorkPtr receive(const Tensor& destination, int peer, int tag) override {
    Tensors header = {at::empty({kHeaderSize}, at::kLong)};
    const WorkPtr announced =
        peer == kAnyRank ? gloo_->recvAnysource(header, header_tag(tag)) : gloo_->recv(header, peer, header_tag(tag));
    // On a thread, since the sender may wait for its send before this rank waits for anything.
    std::packaged_task task([gloo = gloo_, announced, header] {
      announced->wait();
      const auto* fields = header[0].const_data_ptr<int64_t>();
      const Tensor message = at::empty({fields[kCount]}, static_cast<at::ScalarType>(fields[kDtype]));
      Tensors bytes = {bytes_of(message)};
      gloo->recv(bytes, announced->sourceRank(), static_cast<int>(fields[kTag]))->wait();
      return message;
    });
    const std::shared_future arrival = task.get_future().share();
    std::thread(std::move(task)).detach();
    return c10::make_intrusive<Transfer>("receiving from " + name_of(peer), [=] {
      const Tensor& message = arrival.get();
      TORCH_CHECK(message.dtype() == destination.dtype() && message.numel() == destination.numel(), "expected ",
                  destination.numel(), " elements of ", destination.scalar_type(), ", but ", message.numel(), " of ",
                  message.scalar_type(), " were sent");
      const at::AutoDispatchBelowADInplaceOrView unrecorded;
      destination.copy_(message.view(destination.sizes()));
      return announced->sourceRank();
    });
  }

 private:
  static int header_tag(int tag) {
    TORCH_CHECK_VALUE(tag >= 0 && tag < kTags, "a tag must be from 0 to ", kTags - 1, ", but got ", tag);
    return 2 * tag;
  }

  std::string name_of(int peer) const { return peer == kAnyRank ? "any rank" : c10::str("rank ", names_.at(peer)); }

  Gloo gloo_;
  std::vector<int> names_;
  std::atomic<int64_t> sent_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_gloo_transport(Gloo gloo, std::vector<int> names) {
  return std::make_unique<GlooTransport>(std::move(gloo), std::move(names));
}

}  // namespace torch_tpu::distributed
