#include "device/allocator.h"

#include <bit>

#include "device/guard.h"
#include "graph/runtime.h"

namespace torch_tpu::device {
namespace {

// Libraries compare data pointers to find shared tensors, so live storages need disjoint, stable ranges. These lie
// where no process can map memory: a region for each power of two, with a list of the free ranges in it.
class AddressSpace {
 public:
  uintptr_t take(size_t bytes) {
    const size_t order = order_of(bytes);
    Region& region = regions_.at(order);
    if (region.free.empty()) {
      return (uintptr_t{kFirstRegion + order} << kRegionBits) + (region.used++ << order);
    }
    const uintptr_t address = region.free.back();
    region.free.pop_back();
    return address;
  }

  void give_back(uintptr_t address, size_t bytes) { regions_[order_of(bytes)].free.push_back(address); }

 private:
  static constexpr size_t kRegionBits = 56;
  static constexpr size_t kFirstRegion = 16;
  static constexpr size_t kAlignment = 512;

  struct Region {
    uintptr_t used = 0;
    std::vector<uintptr_t> free;
  };

  static size_t order_of(size_t bytes) { return std::bit_width(std::max(bytes, kAlignment) - 1); }

  std::array<Region, kRegionBits> regions_;
};

struct Block {
  Contents contents;
  uintptr_t address;
  c10::DeviceIndex device;
};

struct Usage {
  c10::CachingAllocator::Stat storages{};
  c10::CachingAllocator::Stat bytes{};
};

class Allocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override { return allocate_on(bytes, current_device()); }

  c10::DataPtr allocate_on(size_t bytes, c10::DeviceIndex device) {
    const auto limit = static_cast<size_t>(launcher(device).memory_limit());
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= limit, "tpu:", +device, " is out of memory: a tensor of ", bytes,
                     " bytes cannot fit in its ", limit, " bytes");
    const std::scoped_lock lock(mutex_);
    auto* block = new Block{.contents = Contents(static_cast<int64_t>(bytes)),
                            .address = bytes == 0 ? 0 : addresses_.take(bytes),
                            .device = device};
    usage_[device].storages.increase(1);
    usage_[device].bytes.increase(bytes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<void*>(block->address), block, release, c10::Device(c10::kPrivateUse1, device)};
  }

  static Allocator& instance() {
    static auto& allocator = *new Allocator;
    return allocator;
  }

  static void release(void* context) {
    // A forked child has the parent's buffers but not the threads that serve them.
    if (graph::Runtime::in_bad_fork()) {
      return;
    }
    const std::unique_ptr<Block> block(static_cast<Block*>(context));
    Allocator& self = instance();
    const std::scoped_lock lock(self.mutex_);
    if (block->address != 0) {
      self.addresses_.give_back(block->address, block->contents.bytes());
    }
    self.usage_[block->device].storages.decrease(1);
    self.usage_[block->device].bytes.decrease(block->contents.bytes());
  }

  void copy_data(void* /*destination*/, const void* /*source*/, size_t /*count*/) const override {
    TORCH_CHECK(false, "the memory of a \"tpu\" tensor cannot be copied by its address");
  }

  bool initialized() override { return graph::Runtime::started(); }
  // PJRT frees a buffer as soon as its value dies, and orders its uses itself.
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}

  // "Allocated" is what tensors hold, as on CUDA. A pending temporary may never get memory, so peaks and "reserved"
  // count real buffers.
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    const graph::Launcher& real = launcher(device);
    const std::scoped_lock lock(mutex_);
    c10::CachingDeviceAllocator::DeviceStats stats{};
    c10::CachingAllocator::Stat bytes = usage_[device].bytes;
    bytes.peak = std::max(bytes.current, real.peak_bytes());
    stats.allocation[0] = stats.active[0] = usage_[device].storages;
    stats.allocated_bytes[0] = stats.active_bytes[0] = stats.requested_bytes[0] = bytes;
    stats.reserved_bytes[0] = {.current = std::max(bytes.current, real.bytes_in_use()), .peak = bytes.peak};
    return stats;
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    launcher(device);
    const std::scoped_lock lock(mutex_);
    usage_[device].storages.reset_accumulated();
    usage_[device].bytes.reset_accumulated();
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    launcher(device).reset_peak();
    const std::scoped_lock lock(mutex_);
    usage_[device].storages.reset_peak();
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const graph::Launcher& real = launcher(device);
    return {std::max<int64_t>(real.memory_limit() - real.bytes_in_use(), 0), real.memory_limit()};
  }

 private:
  static graph::Launcher& launcher(c10::DeviceIndex device) { return graph::Runtime::get().queue(device).launcher(); }

  std::mutex mutex_;
  AddressSpace addresses_;
  std::array<Usage, kMaxDevices> usage_;
};

}  // namespace

c10::DeviceAllocator& allocator() { return Allocator::instance(); }

c10::DataPtr allocate(size_t bytes, c10::DeviceIndex device) {
  return Allocator::instance().allocate_on(bytes, device);
}

Contents& contents_of(const c10::StorageImpl& storage) {
  auto* block = storage.data_ptr().cast_context<Block>(Allocator::release);
  TORCH_CHECK(block != nullptr,
              "this \"tpu\" storage was made from an address, as a slice of a storage is, and the device's memory has "
              "no addresses. Slice the tensor instead.");
  return block->contents;
}

void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  c10::DataPtr data = allocate(bytes, storage.device().index());
  graph::Queue& queue = graph::Runtime::get().queue(storage.device().index());
  const std::scoped_lock lock(queue);
  static_cast<Block*>(data.get_context())->contents.take_from(queue, contents_of(*storage.unsafeGetStorageImpl()));
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
}

}  // namespace torch_tpu::device
