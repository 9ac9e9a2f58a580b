#pragma once

#include <optional>

#include "bucketing/padding.h"
#include "bucketing/shape_signature.h"

namespace torch_tpu::bucketing {

// Records which numbers of a shape signature vary. Those that have always been equal to each other share a symbol.
class SymbolicShapes {
 public:
  // Makes shapes in which nothing varies.
  explicit SymbolicShapes(const ShapeSignature& signature)
      : numbers_(signature.numbers), symbols_(numbers_.size(), kFixed) {}
  // Returns shapes in which every size above 1 varies, except those of the `exempt` values.
  static SymbolicShapes with_all_sizes(const hlo::Function& function, const ShapeSignature& signature,
                                       const std::vector<hlo::ValueId>& exempt);
  // Returns shapes in which the marked numbers vary. Equal numbers of one kind share a symbol.
  static SymbolicShapes with_marked(const ShapeSignature& signature, const std::vector<bool>& varies);

  Symbol symbol(size_t position) const { return symbols_[position]; }
  // Returns the number of symbols, which are numbered from 1.
  Symbol symbol_count() const { return symbol_count_; }
  bool is_static() const { return symbol_count_ == 0; }
  // Returns how many numbers vary, and in how many symbols. Wider shapes fit more signatures.
  std::pair<int64_t, int64_t> width() const;

  // Returns how many of the signature's numbers contradict these shapes.
  size_t misfits(const ShapeSignature& signature) const;
  // Returns the narrowest shapes that fit both `signature` and every signature that these shapes fit.
  SymbolicShapes widened(const ShapeSignature& signature) const;
  // Returns the value that each symbol has in `signature`, indexed by symbol.
  std::vector<int64_t> values(const ShapeSignature& signature) const;
  // Returns, for each symbol, whether it stands for the size of an axis.
  std::vector<bool> size_symbols(const std::vector<uint8_t>& kinds) const;
  // Returns shapes in which the `chosen` symbols are fixed at their `values`.
  SymbolicShapes narrowed(const std::vector<bool>& chosen, const std::vector<int64_t>& values) const;

  bool operator==(const SymbolicShapes&) const = default;
  void append_to(std::string& bytes) const;
  // Consumes what `append_to` wrote for `count` numbers. Returns nullopt if `count` is 0 or the bytes are too few.
  static std::optional<SymbolicShapes> parse(std::string_view& bytes, size_t count);

 private:
  SymbolicShapes() = default;
  // Gives one symbol to the positions with equal keys, and none to those without a key.
  template <class KeyOf>
  void assign_symbols(const KeyOf& key_of);

  // This holds the fixed numbers, with 0 in place of those that vary.
  std::vector<int64_t> numbers_;
  std::vector<Symbol> symbols_;
  Symbol symbol_count_ = 0;
};

}  // namespace torch_tpu::bucketing
