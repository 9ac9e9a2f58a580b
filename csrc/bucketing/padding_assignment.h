#pragma once

#include "bucketing/symbolic_shapes.h"

namespace torch_tpu::bucketing {

// A step of decoding adds at most this many elements to its cache and its mask.
constexpr int64_t kFewElements = 4;

// Holds one size, attribute or constant of a function, with its symbol if it varies.
struct Number {
  int64_t value;
  Symbol symbol = kFixed;

  bool varies() const { return symbol != kFixed; }
};

// Describes one axis of a value: its true size, and how it is padded.
struct Axis {
  Number size;
  SubAxes sub_axes;

  bool varies() const { return size.varies(); }
  int64_t stored() const { return stored_size(sub_axes); }
  // Returns a padding of the same stored size that has all its unused places at the end.
  SubAxes compact() const { return {{.size = size.value, .stored = stored(), .symbol = size.symbol}}; }
};

// Pairs the axes of a reshape's operand and of its result that hold the same elements. Axes of size 1 are left out.
struct ReshapeGroup {
  hlo::Dims from, to;
};

// Splits a reshape into groups with as few axes as possible. The shapes must have elements.
std::vector<ReshapeGroup> reshape_groups(const hlo::Dims& from, const hlo::Dims& to);

// Returns the smallest bucket that holds `size`: 2, 4, ..., 128, then 192, 256, 384, 512, 768 and so on.
int64_t bucket_of(int64_t size);

// Chooses the padding of every value of a function. Within one op, axes with the same symbol get the same padding.
class PaddingAssignment {
 public:
  // kSnug adds just a few elements to each size, which lets tests pad every axis of a large shape.
  enum class Fit : uint8_t { kBuckets, kSnug };

  // `arriving` has the present padding of each parameter, or null.
  PaddingAssignment(const hlo::Function& function, const ShapeSignature& signature, const SymbolicShapes& shapes,
                    const std::vector<const Padding*>& arriving, Fit fit);

  const hlo::Type& true_type(hlo::ValueId value) const { return function_.types[value]; }
  Number size(hlo::ValueId value, size_t axis) const { return number(signature_.size_at(value, axis)); }
  // Returns the number for `field`, which must refer to one of the sizes in the op's own attributes, and not to a copy.
  Number attribute(const hlo::Instruction& op, const int64_t& field) const;
  Number bits_of_constant(const hlo::Instruction& op) const { return number(signature_.attributes_of(op).first); }
  Axis axis(hlo::ValueId value, size_t axis) const;
  Padding padding(hlo::ValueId value) const;
  hlo::Type stored_type(hlo::ValueId value) const;
  bool varies(hlo::ValueId value) const;
  // Returns whether any of the op's own sizes or attributes varies. Its regions do not count.
  bool varies(const hlo::Instruction& op) const;

 private:
  Number number(size_t position) const {
    return {.value = signature_.numbers[position], .symbol = shapes_.symbol(position)};
  }
  size_t class_of(size_t position) const;
  void visit(const hlo::Region& region);
  void tie_axes(const hlo::Instruction& op);
  void note_parts(const hlo::Instruction& reshape);
  void note_growth(const hlo::Instruction& concatenation);
  void adopt(hlo::ValueId parameter, const Padding& padding);
  const SubAxes& expand(size_t position, const std::vector<const std::vector<size_t>*>& parts_by_class);
  void choose_sizes(Fit fit, int64_t smallest);
  int64_t largest_padded_bytes() const;

  const hlo::Function& function_;
  const ShapeSignature& signature_;
  const SymbolicShapes& shapes_;
  // This is a union-find over the positions of sizes, whose classes share a padding. Lookups shorten its paths.
  mutable std::vector<uint32_t> leaders_;
  // Each entry is the position of an axis that a reshape merges or splits, with the positions of its parts.
  std::vector<std::pair<size_t, std::vector<size_t>>> merges_;
  // For each symbol, this holds the size that a concatenation makes of it by adding a few elements, or 0.
  std::vector<Number> grows_to_;
  // This holds each class's index in sub_axes_, or -1.
  std::vector<int32_t> sub_axes_index_;
  std::deque<SubAxes> sub_axes_;
  std::vector<hlo::ValueId> padded_values_;
  Symbol last_symbol_;
};

}  // namespace torch_tpu::bucketing
