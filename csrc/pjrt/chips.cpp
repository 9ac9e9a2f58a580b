#include "pjrt/chips.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

namespace torch_tpu::pjrt {
namespace {

namespace fs = std::filesystem;

struct Model {
  std::string_view pci_device;
  std::string_view kind;
  bool uses_vfio;
  // v2 and v3 show both cores of a chip; 7x already has a PCI entry per core.
  int devices_per_entry = 1;
};

constexpr std::string_view kGoogle = "0x1ae0";
constexpr std::string_view kV2Subsystem = "0x004e";
constexpr std::array kModels = {
    Model{"0x0027", "v3", false, 2}, Model{"0x005e", "v4", false}, Model{"0x0062", "v5p", true},
    Model{"0x0063", "v5e", true},    Model{"0x006f", "v6e", true}, Model{"0x0076", "7x", true},
    Model{"0x0083", "8i", true},     Model{"0x007c", "8t", true},
};

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// A container sees every PCI entry of its host, but only the device nodes that it was given.
bool has_vfio_node(const fs::path& root, const fs::path& entry) {
  std::error_code error;
  const fs::path group = fs::read_symlink(entry / "iommu_group", error);
  return !error && fs::exists(root / "dev/vfio" / group.filename(), error);
}

}  // namespace

Chips find_chips(const fs::path& root) {
  Chips chips;
  std::error_code error;
  for (fs::directory_iterator it(root / "sys/bus/pci/devices", error), end; !error && it != end; it.increment(error)) {
    const fs::path& entry = it->path();
    if (first_word(entry / "vendor") != kGoogle) {
      continue;
    }
    const auto* model = std::ranges::find(kModels, first_word(entry / "device"), &Model::pci_device);
    if (model == kModels.end() || (model->uses_vfio && !has_vfio_node(root, entry))) {
      continue;
    }
    const bool is_v2 = model->kind == "v3" && first_word(entry / "subsystem_device") == kV2Subsystem;
    chips.kind = is_v2 ? "v2" : model->kind;
    chips.device_count += model->devices_per_entry;
  }
  return chips;
}

}  // namespace torch_tpu::pjrt
