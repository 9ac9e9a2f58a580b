#include "bucketing/prediction.h"

#include <algorithm>
#include <map>
#include <set>

#include "bucketing/padding_assignment.h"

namespace torch_tpu::bucketing {
namespace {

using Positions = std::vector<size_t>;

// Links each number of a signature to those that are likely to change when it does.
class Dependents {
 public:
  Dependents(const hlo::Function& function, const ShapeSignature& signature, std::set<int64_t> changing_values)
      : function_(function),
        signature_(signature),
        changing_values_(std::move(changing_values)),
        links_(signature.numbers.size()) {
    visit(function.body);
  }

  // Returns `reached` with all that depends on `start` marked too.
  std::vector<bool> reach(size_t start, std::vector<bool> reached) const {
    for (Positions open = {start}; !open.empty();) {
      const size_t position = open.back();
      open.pop_back();
      // Sizes of 0 and 1 belong to the structure.
      if (!reached[position] && value_at(position) > 1) {
        reached[position] = true;
        open.insert(open.end(), links_[position].begin(), links_[position].end());
      }
    }
    return reached;
  }

 private:
  int64_t value_at(size_t position) const { return signature_.numbers[position]; }
  const hlo::Dims& dims_of(hlo::ValueId value) const { return function_.types[value].dims; }

  void visit(const hlo::Region& region) {
    for (const hlo::Instruction& op : region.instructions) {
      for (const hlo::Region& inner : op.regions) {
        visit(inner);
      }
      link_equal_numbers(op);
      if (op.is<hlo::ReshapeOp>() && function_.types[op.results[0]].numel() > 0) {
        link_merged_axes(op.operands[0], op.results[0]);
      } else if (op.is<hlo::ConcatenateOp, hlo::PadOp, hlo::SliceOp, hlo::DynamicSliceOp>()) {
        link_resized_axes(op);
      }
    }
  }

  void link_equal_numbers(const hlo::Instruction& op) {
    std::map<int64_t, size_t> first_with_value;
    const auto link = [&](const std::vector<hlo::ValueId>& values) {
      for (const hlo::ValueId value : values) {
        for (size_t axis = 0; axis < dims_of(value).size(); ++axis) {
          const size_t position = signature_.size_at(value, axis);
          const size_t first = first_with_value.try_emplace(value_at(position), position).first->second;
          links_[first].push_back(position);
          links_[position].push_back(first);
        }
      }
    };
    link(op.operands);
    link(op.results);
    for (const hlo::Region& region : op.regions) {
      link(region.parameters);
      link(region.results);
    }
    // An attribute near a size counts from that axis's end, as the bounds of `x[-1]` do.
    for (auto [position, end] = signature_.attributes_of(op); position < end; ++position) {
      const auto size = first_with_value.lower_bound(value_at(position));
      if (size != first_with_value.end() && size->first - value_at(position) <= 1) {
        links_[size->second].push_back(position);
      }
    }
  }

  void link_merged_axes(hlo::ValueId operand, hlo::ValueId result) {
    const auto link = [&](hlo::ValueId from, const hlo::Dims& from_axes, hlo::ValueId to, const hlo::Dims& to_axes) {
      for (const int64_t to_axis : to_axes) {
        if (to_axes.size() == 1 || changing_values_.contains(dims_of(to)[to_axis])) {
          for (const int64_t axis : from_axes) {
            links_[signature_.size_at(from, axis)].push_back(signature_.size_at(to, to_axis));
          }
        }
      }
    };
    for (const auto& [from, to] : reshape_groups(dims_of(operand), dims_of(result))) {
      link(operand, from, result, to);
      link(result, to, operand, from);
    }
  }

  // A slice's length follows its operand's only if it leaves out just a few elements.
  void link_resized_axes(const hlo::Instruction& op) {
    const hlo::Dims& resized = dims_of(op.results[0]);
    for (const hlo::ValueId operand : op.operands) {
      for (size_t axis = 0; axis < dims_of(operand).size(); ++axis) {
        if (resized[axis] >= dims_of(operand)[axis] - kFewElements) {
          links_[signature_.size_at(operand, axis)].push_back(signature_.size_at(op.results[0], axis));
        }
      }
    }
  }

  const hlo::Function& function_;
  const ShapeSignature& signature_;
  std::set<int64_t> changing_values_;
  std::vector<Positions> links_;
};

}  // namespace

SymbolicShapes predicted_shapes(const hlo::Function& function, const ShapeSignature& signature,
                                const Positions& changing, const Positions& fixed) {
  std::set<int64_t> values;
  std::ranges::for_each(changing, [&](size_t position) { values.insert(signature.numbers[position]); });
  const Dependents dependents(function, signature, std::move(values));
  std::vector<bool> varies(signature.numbers.size());
  for (const size_t start : changing) {
    // A size that happens to equal one of the model's own cannot be told from it.
    std::vector<bool> reached = dependents.reach(start, varies);
    if (std::ranges::none_of(fixed, [&](size_t position) { return reached[position]; })) {
      varies = std::move(reached);
    }
  }
  return SymbolicShapes::with_marked(signature, varies);
}

}  // namespace torch_tpu::bucketing
