#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "backend/copy.h"
#include "backend/generator.h"
#include "backend/registration.h"
#include "capture/graph_capture.h"
#include "capture/overlap.h"
#include "compile/program.h"
#include "diagnostics/counters.h"
#include "dispatch/precision.h"
#include "dispatch/registry.h"
#include "graph/eager_mode.h"
#include "python/bindings.h"
#include "runtime/kernel_trials.h"
#include "runtime/runtime.h"
#include "tensor/checkpoint.h"
#include "tensor/current_device.h"
#include "tensor/tensor.h"

namespace torch_tpu {
namespace {

void register_backend(std::string cpu_plugin, std::string tpu_plugin, std::string cuda_plugin, int gpu_count) {
  Runtime::configure({.gpu_count = gpu_count,
                      .cpu_plugin = std::move(cpu_plugin),
                      .tpu_plugin = std::move(tpu_plugin),
                      .cuda_plugin = std::move(cuda_plugin)});
  register_interrupts();
  register_termination();
  register_device();
  set_parameter_class(py::module_::import("torch.nn").attr("Parameter").ptr());
  dispatch::register_kernels();
  dispatch::register_fallback();
}

void keep_as_state(const at::Tensor& tensor) {
  const std::scoped_lock lock(queue_of(tensor));
  keep_as_state(contents_of(tensor));
}

std::string device_kind(c10::DeviceIndex device) { return Runtime::get().describe(checked_device(device)).kind; }

std::optional<int> override_precision(std::optional<int> level) {
  const auto previous =
      dispatch::override_precision(level ? std::optional(static_cast<hlo::Precision>(*level)) : std::nullopt);
  return previous ? std::optional(static_cast<int>(*previous)) : std::nullopt;
}

void bind_runtime(py::module_& module) {
  module.def("register_backend", register_backend);
  module.def("absent_ops", dispatch::absent_ops);
  module.def("start", [] { Runtime::get(); }, WithoutGil());
  module.def("started", Runtime::started);
  module.def("in_bad_fork", Runtime::in_bad_fork);
  module.def("platform_name", [] { return Runtime::get().client().platform_name(); }, WithoutGil());
  module.def("device_count", [] { return int{device_count()}; });
  module.def("device_kind", device_kind, WithoutGil());
  module.def("default_generator", [](c10::DeviceIndex device) { return default_generator(device); });
  module.def("keep_as_state", keep_as_state, WithoutGil());
  module.def("exchange_optimizer_step", exchange_optimizer_step);
  module.def("end_optimizer_step", end_optimizer_step, WithoutGil());
  module.def("to_host", to_host, WithoutGil());
  module.def("counters", [] { return counters().totals(); });
  module.def("fallbacks", [] { return counters().fallbacks.counts(); });
  module.def("unbucketed", [] { return counters().unbucketed.counts(); });
  module.def("reset_counters", [] { counters().reset(); });
  module.def("override_precision", override_precision);
  module.def("eager_mode", [] { return static_cast<int>(eager_mode().load()); });
  module.def("exchange_eager_mode",
             [](int mode) { return static_cast<int>(eager_mode().exchange(static_cast<EagerMode>(mode))); });
  module.def("forget_sizes", [] { Runtime::get().compiler().forget_sizes(); });
  module.def("exchange_partitioning", [](int mode) {
    return static_cast<int>(Runtime::get().compiler().exchange_partitioning(static_cast<PassMode>(mode)));
  });
  module.def("exchange_own_padding", [](bool pads) { return std::exchange(Compiler::thread_pads_itself, pads); });
  module.def("exchange_bucketing", [](int mode) {
    return static_cast<int>(Runtime::get().compiler().exchange_bucketing(static_cast<PassMode>(mode)));
  });
}

std::string capture_key(const GraphInputs& inputs) {
  const auto& absent = absent_chip();
  return Hash(inputs.key)
      .add(static_cast<uint64_t>(dispatch::current_precision()))
      .add(absent ? Hash().add(absent->chip).add(static_cast<uint64_t>(absent->library)) : Hash())
      .add(static_cast<uint64_t>(c10::get_default_dtype_as_scalartype()))
      .hex();
}

void bind_capture(py::module_& module) {
  module.def("remat_barrier", remat_barrier, WithoutGil());
  module.def("next_random_keys", next_random_keys, WithoutGil());
  module.def("writes_overlap", writes_overlap);
  py::class_<GraphInputs>(module, "GraphInputs")
      .def_static("of", GraphInputs::of, WithoutGil())
      .def("key", capture_key);
  py::class_<CapturedGraph>(module, "CapturedGraph").def("__call__", &CapturedGraph::operator(), WithoutGil());
  py::class_<GraphCapture>(module, "Capture")
      .def(py::init<const GraphInputs&>())
      .def("draw_count", &GraphCapture::draw_count)
      .def("placeholders", &GraphCapture::placeholders)
      .def("finish", &GraphCapture::finish, WithoutGil())
      .def("stop", &GraphCapture::stop);
}

std::pair<std::string, int> find_chips(const std::string& root) {
  const pjrt::Chips chips = pjrt::find_chips(root);
  return {chips.kind, chips.device_count};
}

std::string pending_program(c10::DeviceIndex device) {
  Queue& queue = Runtime::get().queue(checked_device(device));
  const std::scoped_lock lock(queue);
  return assemble(queue.trace(), queue.trace().live_results()).text();
}

}  // namespace
}  // namespace torch_tpu

PYBIND11_MODULE(_C, module) {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
  pybind11::register_local_exception_translator([](std::exception_ptr e) { torch::translate_exception_to_python(e); });
  torch_tpu::bind_runtime(module);
  torch_tpu::bind_capture(module);
  torch_tpu::bind_distributed(module);
  torch_tpu::bind_dlpack(module);
  torch_tpu::bind_dry_run(module);
  torch_tpu::bind_exit(module);
  torch_tpu::bind_higher_order(module);
  torch_tpu::bind_kernels(module);
  torch_tpu::bind_mesh(module);
  torch_tpu::bind_targets(module);
  torch_tpu::bind_tools(module);
  module.def("find_chips", torch_tpu::find_chips);
  module.def("pending_program", torch_tpu::pending_program, torch_tpu::WithoutGil());
}
