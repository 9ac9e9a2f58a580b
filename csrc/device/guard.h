#pragma once

#include <c10/core/Device.h>

namespace torch_tpu::device {

constexpr size_t kMaxDevices = 128;

c10::DeviceIndex device_count() noexcept;
// Of this thread.
c10::DeviceIndex current_device();
// -1 means the current device. Refuses one that does not exist.
c10::DeviceIndex checked_device(c10::DeviceIndex device);

// Devices, streams and events.
void register_guard();

}  // namespace torch_tpu::device
