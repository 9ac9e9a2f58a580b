#include "dispatch/meta.h"

#include <ATen/TensorIterator.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/TypeProperties.h>
#include <c10/util/ScopeExit.h>

namespace torch_tpu::dispatch {
namespace {

thread_local const Op* being_inferred = nullptr;

// ATen's device-independent kernel of a structured op runs the meta function, allocates, and calls the out= kernel.
// Going through it reaches all the meta functions without compiling against their headers.
std::vector<at::Tensor> run_meta_function(const Op& op, ArgumentList arguments) {
  const auto restore = c10::make_scope_exit([outer = std::exchange(being_inferred, &op)] { being_inferred = outer; });
  Stack stack = arguments.vec();
  op.handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional, stack);
  std::vector<at::Tensor> results;
  for (const c10::IValue& result : stack) {
    results.push_back(result.toTensor());
  }
  return results;
}

c10::ScalarType result_type(const Op& op, ArgumentList arguments) {
  if (op.definition.result == ops::Gives::kFirst) {
    return arguments[0].toTensor().scalar_type();
  }
  const c10::ScalarType promoted = promoted_type(op, arguments);
  switch (op.definition.result) {
    case ops::Gives::kFloat: return isIntegralType(promoted, true) ? c10::get_default_dtype_as_scalartype() : promoted;
    case ops::Gives::kBool: return c10::kBool;
    case ops::Gives::kReal: return toRealValueType(promoted);
    case ops::Gives::kComplex: return toComplexType(promoted);
    default: return promoted;
  }
}

at::Tensor iterate(const Op& op, ArgumentList arguments) {
  const auto* on_device = std::ranges::find_if(
      arguments, [](const c10::IValue& value) { return value.isTensor() && value.toTensor().is_privateuseone(); });
  const at::Tensor undefined;
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).check_all_same_device(false).set_check_mem_overlap(false).add_output(undefined);
  config.declare_static_dtype_and_device(result_type(op, arguments), on_device->toTensor().device());
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor() && argument.toTensor().defined()) {
      config.add_const_input(argument.toTensor());
    }
  }
  return config.build().output();
}

}  // namespace

bool is_being_inferred(const Op& op) { return being_inferred == &op; }

c10::ScalarType promoted_type(const Op& op, ArgumentList arguments) {
  at::native::ResultTypeState state;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (std::ranges::count(op.definition.raw_arguments, i) > 0) {
      continue;
    }
    if (arguments[i].isTensor()) {
      state = at::native::update_result_type_state(arguments[i].toTensor(), state);
    } else if (arguments[i].isScalar() && op.role(i) == ops::Role::kRunTime) {
      state = at::native::update_result_type_state(arguments[i].toScalar(), state);
    }
  }
  return at::native::result_type(state);
}

std::vector<at::Tensor> infer_results(const Op& op, ArgumentList arguments) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (op.is_structured) {
    return run_meta_function(op, arguments);
  }
  return op.definition.is_pointwise ? std::vector{iterate(op, arguments)} : std::vector<at::Tensor>{};
}

}  // namespace torch_tpu::dispatch
