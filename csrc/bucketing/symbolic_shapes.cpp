#include "bucketing/symbolic_shapes.h"

#include <algorithm>
#include <array>
#include <map>

namespace torch_tpu::bucketing {
namespace {

using Key = std::optional<std::array<int64_t, 3>>;

template <class Item>
void append(std::string& bytes, const std::vector<Item>& items) {
  bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
}

template <class Item>
std::vector<Item> consume(std::string_view& bytes, size_t count) {
  std::vector<Item> items(count);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(items.data()), count * sizeof(Item)));
  return items;
}

}  // namespace

template <class KeyOf>
void SymbolicShapes::assign_symbols(const KeyOf& key_of) {
  std::map<Key::value_type, Symbol> known;
  for (size_t position = 0; position < symbols_.size(); ++position) {
    const Key key = key_of(position);
    symbols_[position] = key ? known.try_emplace(*key, static_cast<Symbol>(known.size() + 1)).first->second : kFixed;
    numbers_[position] = key ? 0 : numbers_[position];
  }
  symbol_count_ = static_cast<Symbol>(known.size());
}

SymbolicShapes SymbolicShapes::with_all_sizes(const hlo::Function& function, const ShapeSignature& signature,
                                              const std::vector<hlo::ValueId>& exempt) {
  std::vector<bool> is_exempt(signature.numbers.size());
  for (const hlo::ValueId value : exempt) {
    for (size_t axis = 0; axis < function.types[value].dims.size(); ++axis) {
      is_exempt[signature.size_at(value, axis)] = true;
    }
  }
  SymbolicShapes shapes(signature);
  shapes.assign_symbols([&](size_t i) {
    return signature.kinds[i] == ShapeSignature::kSize && signature.numbers[i] > 1 && !is_exempt[i]
               ? Key({signature.numbers[i]})
               : Key();
  });
  return shapes;
}

SymbolicShapes SymbolicShapes::with_marked(const ShapeSignature& signature, const std::vector<bool>& varies) {
  SymbolicShapes shapes(signature);
  shapes.assign_symbols([&](size_t i) { return varies[i] ? Key({signature.kinds[i], signature.numbers[i]}) : Key(); });
  return shapes;
}

std::pair<int64_t, int64_t> SymbolicShapes::width() const {
  return {std::ssize(symbols_) - std::ranges::count(symbols_, kFixed), symbol_count_};
}

std::vector<int64_t> SymbolicShapes::values(const ShapeSignature& signature) const {
  std::vector<int64_t> values(symbol_count_ + 1);
  for (size_t i = 0; i < symbols_.size(); ++i) {
    values[symbols_[i]] = signature.numbers[i];
  }
  values[kFixed] = 0;
  return values;
}

std::vector<bool> SymbolicShapes::size_symbols(const std::vector<uint8_t>& kinds) const {
  std::vector<bool> is_size(symbol_count_ + 1);
  for (size_t i = 0; i < symbols_.size(); ++i) {
    is_size[symbols_[i]] = symbols_[i] != kFixed && kinds[i] == ShapeSignature::kSize;
  }
  return is_size;
}

size_t SymbolicShapes::misfits(const ShapeSignature& signature) const {
  const std::vector<int64_t> by_symbol = values(signature);
  size_t count = 0;
  for (size_t i = 0; i < symbols_.size(); ++i) {
    count += signature.numbers[i] != (symbols_[i] == kFixed ? numbers_[i] : by_symbol[symbols_[i]]) ? 1 : 0;
  }
  return count;
}

SymbolicShapes SymbolicShapes::widened(const ShapeSignature& signature) const {
  SymbolicShapes wider(signature);
  wider.assign_symbols([&](size_t i) {
    if (symbols_[i] != kFixed) {
      return Key({-1, symbols_[i], signature.numbers[i]});
    }
    return numbers_[i] != signature.numbers[i] ? Key({signature.kinds[i], numbers_[i], signature.numbers[i]}) : Key();
  });
  return wider;
}

SymbolicShapes SymbolicShapes::narrowed(const std::vector<bool>& chosen, const std::vector<int64_t>& values) const {
  SymbolicShapes narrower = *this;
  narrower.assign_symbols([&](size_t i) {
    if (symbols_[i] == kFixed) {
      return Key();
    }
    narrower.numbers_[i] = values[symbols_[i]];
    return chosen[symbols_[i]] ? Key() : Key({symbols_[i]});
  });
  return narrower;
}

void SymbolicShapes::append_to(std::string& bytes) const {
  append(bytes, numbers_);
  append(bytes, symbols_);
}

std::optional<SymbolicShapes> SymbolicShapes::parse(std::string_view& bytes, size_t count) {
  if (count == 0 || bytes.size() < count * (sizeof(int64_t) + sizeof(Symbol))) {
    return std::nullopt;
  }
  SymbolicShapes shapes;
  shapes.numbers_ = consume<int64_t>(bytes, count);
  shapes.symbols_ = consume<Symbol>(bytes, count);
  // Numbering them anew keeps any stored symbol within range.
  shapes.assign_symbols([&](size_t i) { return shapes.symbols_[i] == kFixed ? Key() : Key({shapes.symbols_[i]}); });
  return shapes;
}

}  // namespace torch_tpu::bucketing
