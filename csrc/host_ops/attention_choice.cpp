#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>

#include "dispatch/host_kernels.h"

namespace torch_tpu::host_ops {
namespace {

using at::Tensor;

// Whatever our kernel does not take, PyTorch's composite attention computes on the device or refuses in its own words.
int64_t choose_attention(const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& mask,
                         double /*dropout*/, bool is_causal, std::optional<double> /*scale*/, bool enable_gqa) {
  const auto is_plain = [](const Tensor& x) {
    return !x.is_nested() && x.dim() == 4 && x.is_floating_point() && x.sym_numel() != 0;
  };
  bool suits = at::globalContext().userEnabledOverrideableSDP() && is_plain(query) && is_plain(key) &&
               is_plain(value) && query.sym_size(0) == key.sym_size(0) && query.sym_size(3) == key.sym_size(3) &&
               key.sym_sizes().slice(0, 3) == value.sym_sizes().slice(0, 3) &&
               (enable_gqa ? query.sym_size(1) % key.sym_size(1) == 0 : query.sym_size(1) == key.sym_size(1));
  if (suits && mask && mask->defined()) {
    const std::array scores = {query.sym_size(0), query.sym_size(1), query.sym_size(2), key.sym_size(2)};
    suits = !is_causal && at::is_expandable_to(mask->sym_sizes(), c10::SymIntArrayRef(scores));
  }
  return static_cast<int64_t>(suits ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

}  // namespace

TPU_KERNELS(attention_choice, library) {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
  library.impl("_fused_sdp_choice", choose_attention);
}

}  // namespace torch_tpu::host_ops
