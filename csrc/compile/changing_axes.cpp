#include "compile/changing_axes.h"

#include "bucketing/padding_assignment.h"
#include "bucketing/prediction.h"
#include "compile/padded_program.h"

namespace torch_tpu {
namespace {

// The short last batch of an epoch makes two sizes, and is no sign that others will come.
constexpr size_t kSizesOfAChangingAxis = 3;

// Returns the function's parameters that are inputs of the trace, and for which `is_wanted` holds.
template <class Predicate>
std::vector<hlo::ValueId> inputs_where(const Trace& trace, const Program& program, const Predicate& is_wanted) {
  std::vector<hlo::ValueId> inputs;
  for (size_t i = 0; i < program.binding.arguments.size(); ++i) {
    const Binding::Argument& argument = program.binding.arguments[i];
    if (argument.kind == Binding::Argument::Kind::kInput && is_wanted(*trace.entries()[argument.index].value)) {
      inputs.push_back(program.module.entry.body.parameters[i]);
    }
  }
  return inputs;
}

bool is_upload(const LazyValue& value) { return !value.is_parameter() && !value.allocation()->made_by; }

// Returns the arrays whose sizes the host chose: the uploads, or else the fills of a program that takes no array.
std::vector<hlo::ValueId> sources_of(const Trace& trace, const Program& program) {
  if (!program.binding.inputs().empty()) {
    return inputs_where(trace, program, is_upload);
  }
  const hlo::Function& function = program.module.entry;
  const auto fill = std::ranges::find_if(function.body.instructions, [&](const hlo::Instruction& op) {
    return op.is<hlo::BroadcastOp>() && function.types[op.operands[0]].rank() == 0;
  });
  return fill != function.body.instructions.end() ? fill->results : std::vector<hlo::ValueId>();
}

// Returns the positions of the lengths of a key-value cache: two or more inputs that leave a few elements longer.
std::vector<size_t> growing_sizes(const hlo::Function& function, const bucketing::ShapeSignature& signature) {
  std::vector<size_t> positions;
  for (const hlo::Instruction& op : function.body.instructions) {
    if (op.is<hlo::ConcatenateOp>() && std::ranges::count(function.body.parameters, op.operands[0]) > 0 &&
        std::ranges::count(function.body.results, op.results[0]) > 0) {
      const int64_t axis = op.as<hlo::ConcatenateOp>().axis;
      const int64_t length = function.types[op.operands[0]].dims[axis];
      if (function.types[op.results[0]].dims[axis] - length <= std::min(bucketing::kFewElements, length - 1)) {
        positions.push_back(signature.size_at(op.operands[0], axis));
      }
    }
  }
  return positions.size() > 1 ? positions : std::vector<size_t>();
}

}  // namespace

void ChangingAxes::note(const Trace& trace, const Program& program, const bucketing::ShapeSignature& signature,
                        const bucketing::SymbolicShapes& shapes) {
  const std::scoped_lock lock(mutex_);
  for (const hlo::ValueId source : sources_of(trace, program)) {
    const hlo::Type& type = program.module.entry.types[source];
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (shapes.symbol(signature.size_at(source, axis)) != bucketing::kFixed && !keeps_changing(type, axis)) {
        sizes_[{type.dtype, type.rank(), axis}].insert(type.dims[axis]);
      }
    }
  }
}

bool ChangingAxes::keeps_changing(const hlo::Type& type, int64_t axis) const {
  const auto found = sizes_.find({type.dtype, type.rank(), axis});
  return found != sizes_.end() && found->second.size() >= kSizesOfAChangingAxis;
}

bucketing::SymbolicShapes ChangingAxes::predict(const Trace& trace, const Program& program,
                                                const bucketing::ShapeSignature& signature) const {
  const hlo::Function& function = program.module.entry;
  std::vector<size_t> changing = padded_input_sizes(trace, program, signature);
  std::ranges::copy(growing_sizes(function, signature), std::back_inserter(changing));
  {
    const std::scoped_lock lock(mutex_);
    for (const hlo::ValueId source : sources_of(trace, program)) {
      for (int64_t axis = 0; axis < function.types[source].rank(); ++axis) {
        if (keeps_changing(function.types[source], axis)) {
          changing.push_back(signature.size_at(source, axis));
        }
      }
    }
  }
  if (changing.empty()) {
    return bucketing::SymbolicShapes(signature);
  }
  std::vector<size_t> fixed;
  for (const auto& pinned :
       {inputs_where(trace, program, std::mem_fn(&LazyValue::is_parameter)), scalar_arrays_of(program)}) {
    for (const hlo::ValueId value : pinned) {
      for (int64_t axis = 0; axis < function.types[value].rank(); ++axis) {
        fixed.push_back(signature.size_at(value, axis));
      }
    }
  }
  return predicted_shapes(function, signature, changing, fixed);
}

void ChangingAxes::clear() {
  const std::scoped_lock lock(mutex_);
  sizes_.clear();
}

}  // namespace torch_tpu
