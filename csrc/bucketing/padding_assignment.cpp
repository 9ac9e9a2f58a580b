#include "bucketing/padding_assignment.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace torch_tpu::bucketing {
namespace {

using hlo::Dims;
using hlo::ValueId;

// A TPU's tiles are this wide.
constexpr int64_t kTile = 128;
// While no padded value outgrows this, small sizes share a larger bucket, since a compile costs far more than they do.
constexpr int64_t kCheapBytes = int64_t{8} << 20;
// A batch of at most this many sequences has one bucket whatever their length, so that programs agree on its padding.
constexpr int64_t kSmallBatch = 8;

// Returns, for each symbol, whether it leads an input or a result that has another size which varies.
std::vector<bool> batch_symbols(const hlo::Function& function, const ShapeSignature& signature,
                                const SymbolicShapes& shapes) {
  std::vector<bool> is_batch(shapes.symbol_count() + 1);
  for (const auto* values : {&function.body.parameters, &function.body.results}) {
    for (const ValueId value : *values) {
      const auto symbol_at = [&](size_t axis) { return shapes.symbol(signature.size_at(value, axis)); };
      for (size_t axis = 1; axis < function.types[value].dims.size(); ++axis) {
        if (symbol_at(axis) != kFixed && symbol_at(axis) != symbol_at(0)) {
          is_batch[symbol_at(0)] = true;
        }
      }
    }
  }
  return is_batch;
}

}  // namespace

std::vector<ReshapeGroup> reshape_groups(const Dims& from, const Dims& to) {
  std::vector<ReshapeGroup> groups;
  int64_t next_from = 0;
  int64_t next_to = 0;
  const auto take = [](const Dims& dims, int64_t& next, Dims& axes) {
    while (dims[next] == 1) {
      ++next;
    }
    axes.push_back(next);
    return dims[next++];
  };
  for (int64_t done = 1, total = hlo::product(from); done < total;) {
    ReshapeGroup& group = groups.emplace_back();
    int64_t other = done;
    for (done *= take(from, next_from, group.from); done != other;) {
      done < other ? done *= take(from, next_from, group.from) : other *= take(to, next_to, group.to);
    }
  }
  return groups;
}

int64_t bucket_of(int64_t size) {
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  return size > kTile && size <= power / 4 * 3 ? power / 4 * 3 : power;
}

PaddingAssignment::PaddingAssignment(const hlo::Function& function, const ShapeSignature& signature,
                                     const SymbolicShapes& shapes, const std::vector<const Padding*>& arriving, Fit fit)
    : function_(function),
      signature_(signature),
      shapes_(shapes),
      leaders_(signature.numbers.size()),
      grows_to_(shapes.symbol_count() + 1),
      sub_axes_index_(signature.numbers.size(), -1),
      last_symbol_(shapes.symbol_count()) {
  std::iota(leaders_.begin(), leaders_.end(), 0);
  visit(function.body);

  // Where reshapes disagree about a class, the first one wins.
  std::vector<const std::vector<size_t>*> parts_by_class(leaders_.size());
  for (auto merge = merges_.rbegin(); merge != merges_.rend(); ++merge) {
    parts_by_class[class_of(merge->first)] = &merge->second;
  }
  for (size_t i = 0; i < arriving.size(); ++i) {
    if (arriving[i] != nullptr) {
      adopt(function.body.parameters[i], *arriving[i]);
    }
  }
  for (size_t position = 0; position < leaders_.size(); ++position) {
    if (parts_by_class[position] != nullptr) {
      sub_axes_index_[position] = -1;
    }
  }
  for (size_t position = 0; position < leaders_.size(); ++position) {
    if (signature.kinds[position] == ShapeSignature::kSize && number(position).varies()) {
      expand(position, parts_by_class);
    }
  }
  for (const int64_t smallest : {kTile, kTile / 4, kTile / 16, int64_t{1}}) {
    choose_sizes(fit, smallest);
    if (largest_padded_bytes() <= kCheapBytes) {
      break;
    }
  }
}

size_t PaddingAssignment::class_of(size_t position) const {
  while (leaders_[position] != position) {
    position = leaders_[position] = leaders_[leaders_[position]];
  }
  return position;
}

void PaddingAssignment::visit(const hlo::Region& region) {
  const auto note_padded = [&](const std::vector<ValueId>& values) {
    std::ranges::copy_if(values, std::back_inserter(padded_values_), [&](ValueId value) { return varies(value); });
  };
  note_padded(region.parameters);
  for (const hlo::Instruction& op : region.instructions) {
    for (const hlo::Region& inner : op.regions) {
      visit(inner);
    }
    if (!varies(op)) {
      continue;
    }
    note_padded(op.results);
    tie_axes(op);
    if (op.is<hlo::ReshapeOp>() && true_type(op.results[0]).numel() > 0) {
      note_parts(op);
    } else if (op.is<hlo::ConcatenateOp>()) {
      note_growth(op);
    }
  }
}

void PaddingAssignment::tie_axes(const hlo::Instruction& op) {
  std::vector<size_t> firsts;
  const auto tie = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      for (size_t axis = 0; axis < true_type(value).dims.size(); ++axis) {
        const size_t position = signature_.size_at(value, axis);
        const Symbol symbol = shapes_.symbol(position);
        if (symbol == kFixed) {
          continue;
        }
        const auto first = std::ranges::find(firsts, symbol, [&](size_t other) { return shapes_.symbol(other); });
        first == firsts.end() ? firsts.push_back(position) : void(leaders_[class_of(position)] = class_of(*first));
      }
    }
  };
  tie(op.operands);
  tie(op.results);
  for (const hlo::Region& region : op.regions) {
    tie(region.parameters);
    tie(region.results);
  }
}

void PaddingAssignment::note_parts(const hlo::Instruction& reshape) {
  const auto note = [&](ValueId coarse, const Dims& whole, ValueId fine, const Dims& axes) {
    if (whole.size() > 1 || axes.size() == 1 || !size(coarse, whole[0]).varies()) {
      return;
    }
    std::vector<size_t> parts;
    for (const int64_t axis : axes) {
      parts.push_back(signature_.size_at(fine, axis));
    }
    if (std::ranges::any_of(parts, [&](size_t part) { return number(part).varies(); })) {
      merges_.emplace_back(signature_.size_at(coarse, whole[0]), std::move(parts));
    }
  };
  const ValueId operand = reshape.operands[0];
  const ValueId result = reshape.results[0];
  for (const auto& [from, to] : reshape_groups(true_type(operand).dims, true_type(result).dims)) {
    note(operand, from, result, to);
    note(result, to, operand, from);
  }
}

void PaddingAssignment::note_growth(const hlo::Instruction& concatenation) {
  const int64_t axis = concatenation.as<hlo::ConcatenateOp>().axis;
  const Number part = size(concatenation.operands[0], axis);
  const Number whole = size(concatenation.results[0], axis);
  if (part.varies() && whole.value > part.value && whole.value <= part.value + kFewElements) {
    grows_to_[part.symbol] = whole;
  }
}

// An input keeps the sub-axes that an earlier program gave it, so that it need not be rearranged.
void PaddingAssignment::adopt(ValueId parameter, const Padding& padding) {
  for (size_t axis = 0; axis < padding.size(); ++axis) {
    const size_t leader = class_of(signature_.size_at(parameter, axis));
    if (size(parameter, axis).varies() && sub_axes_index_[leader] < 0 && merged(padding[axis]).size() > 1) {
      sub_axes_index_[leader] = static_cast<int32_t>(sub_axes_.size());
      for (SubAxis& sub_axis : sub_axes_.emplace_back(padding[axis])) {
        sub_axis.symbol = sub_axis.symbol == kFixed ? kFixed : ++last_symbol_;
      }
    }
  }
}

// The recursion ends because each part is smaller than the whole.
const SubAxes& PaddingAssignment::expand(size_t position,
                                         const std::vector<const std::vector<size_t>*>& parts_by_class) {
  const size_t leader = class_of(position);
  if (sub_axes_index_[leader] < 0) {
    SubAxes sub_axes;
    if (const std::vector<size_t>* parts = parts_by_class[leader]) {
      for (const size_t part : *parts) {
        const SubAxes& inner = expand(part, parts_by_class);
        sub_axes.insert(sub_axes.end(), inner.begin(), inner.end());
      }
    } else {
      const Number whole = number(position);
      sub_axes = {{.size = whole.value, .stored = whole.value, .symbol = whole.symbol}};
    }
    sub_axes_index_[leader] = static_cast<int32_t>(sub_axes_.size());
    sub_axes_.push_back(std::move(sub_axes));
  }
  return sub_axes_[sub_axes_index_[leader]];
}

void PaddingAssignment::choose_sizes(Fit fit, int64_t smallest) {
  const std::vector<bool> is_batch = batch_symbols(function_, signature_, shapes_);
  const auto room_for = [&](const SubAxis& sub_axis) {
    if (fit == Fit::kSnug) {
      return sub_axis.size + 2 - sub_axis.size % 2;
    }
    if (sub_axis.size <= kSmallBatch && sub_axis.symbol < std::ssize(is_batch) && is_batch[sub_axis.symbol]) {
      return smallest < kSmallBatch ? bucket_of(sub_axis.size) : kSmallBatch;
    }
    // A growing cache moves to its next bucket a step early, or that one step would be a program of its own.
    Number grown{.value = sub_axis.size, .symbol = sub_axis.symbol};
    while (grown.symbol < std::ssize(grows_to_) && grows_to_[grown.symbol].value > grown.value) {
      grown = grows_to_[grown.symbol];
    }
    return std::max(smallest, bucket_of(grown.value <= sub_axis.size + kFewElements ? grown.value : sub_axis.size));
  };
  for (SubAxes& axis : sub_axes_) {
    for (SubAxis& sub_axis : axis) {
      sub_axis.stored = sub_axis.symbol == kFixed ? sub_axis.size : room_for(sub_axis);
    }
  }
}

int64_t PaddingAssignment::largest_padded_bytes() const {
  // The product is taken in floating point, because many axes of 128 would overflow an integer.
  double largest = 0;
  for (const ValueId value : padded_values_) {
    const hlo::Type type = stored_type(value);
    largest = std::max(largest, std::accumulate(type.dims.begin(), type.dims.end(),
                                                static_cast<double>(byte_size(type.dtype)), std::multiplies<>()));
  }
  return static_cast<int64_t>(std::min(largest, 0x1p62));
}

Number PaddingAssignment::attribute(const hlo::Instruction& op, const int64_t& field) const {
  const std::vector<const int64_t*> sizes = sizes_in(op.attributes);
  const size_t index = std::ranges::find(sizes, &field) - sizes.begin();
  require(index < sizes.size(), "bucketing asked for a size that is not among the op's attributes");
  return number(signature_.attributes_of(op).first + index);
}

Axis PaddingAssignment::axis(ValueId value, size_t axis) const {
  const Number whole = size(value, axis);
  return {.size = whole,
          .sub_axes = whole.varies() ? sub_axes_[sub_axes_index_[class_of(signature_.size_at(value, axis))]]
                                     : SubAxes{{.size = whole.value, .stored = whole.value}}};
}

Padding PaddingAssignment::padding(ValueId value) const {
  Padding result;
  for (size_t i = 0; i < true_type(value).dims.size(); ++i) {
    result.push_back(axis(value, i).sub_axes);
  }
  return result;
}

hlo::Type PaddingAssignment::stored_type(ValueId value) const {
  hlo::Type type = true_type(value);
  for (size_t axis = 0; axis < type.dims.size(); ++axis) {
    if (const size_t position = signature_.size_at(value, axis); shapes_.symbol(position) != kFixed) {
      type.dims[axis] = stored_size(sub_axes_[sub_axes_index_[class_of(position)]]);
    }
  }
  return type;
}

bool PaddingAssignment::varies(ValueId value) const {
  for (size_t axis = 0; axis < true_type(value).dims.size(); ++axis) {
    if (size(value, axis).varies()) {
      return true;
    }
  }
  return false;
}

bool PaddingAssignment::varies(const hlo::Instruction& op) const {
  for (auto [position, end] = signature_.attributes_of(op); position < end; ++position) {
    if (number(position).varies()) {
      return true;
    }
  }
  const auto value_varies = [&](ValueId value) { return varies(value); };
  return std::ranges::any_of(op.operands, value_varies) || std::ranges::any_of(op.results, value_varies);
}

}  // namespace torch_tpu::bucketing
