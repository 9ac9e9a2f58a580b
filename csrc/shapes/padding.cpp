#include "shapes/padding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "hlo/ops.h"

namespace torch_tpu::shapes {
namespace {

using hlo::Dims;
using hlo::Value;

template <class Joins>
Factors merged_where(const Factors& axis, const Joins& joins_previous) {
  Factors result;
  for (const Factor& factor : axis) {
    if (!result.empty() && joins_previous(factor)) {
      result.back().size *= factor.size;
      result.back().stored *= factor.stored;
    } else {
      result.push_back(factor);
    }
  }
  return result;
}

Factors runs_of(const Factors& axis) {
  return merged_where(axis, [](const Factor& factor) { return factor.size == factor.stored; });
}

Factors flattened(const Padding& padding) {
  Factors all;
  for (const Factors& axis : padding) {
    all.insert(all.end(), axis.begin(), axis.end());
  }
  return all;
}

Factors cropped(Factors axis) {
  for (Factor& factor : axis) {
    factor.stored = factor.size;
  }
  return axis;
}

bool have_same_factors(const Factors& a, const Factors& b) {
  return std::ranges::equal(merged(a), merged(b), {}, &Factor::size, &Factor::size);
}

int64_t place_of(int64_t index, const Factors& axis) {
  int64_t place = 0;
  int64_t stride = 1;
  for (const Factor& factor : std::views::reverse(axis)) {
    place += index % factor.size * stride;
    index /= factor.size;
    stride *= factor.stored;
  }
  return place;
}

// Both have the same factors.
Value resize_factors(Value x, const Padding& from, const Padding& to) {
  const Factors wanted = flattened(to);
  Dims dims;
  Dims growth;
  for (const Factor& factor : flattened(from)) {
    growth.push_back(wanted[dims.size()].stored - factor.stored);
    dims.push_back(factor.stored);
  }
  const Dims none(dims.size(), 0);
  return growth == none ? x : reshape(pad(reshape(x, dims), poison(x), none, growth), stored_dims(to));
}

// Calls `copy` with the true offset, the padded offset and the length, in bytes, of each contiguous run of elements.
template <class Copy>
void for_each_run(hlo::DType dtype, const Padding& padding, const Copy& copy) {
  Factors factors = flattened(padding);
  factors.push_back({.size = byte_size(dtype), .stored = byte_size(dtype)});
  factors = runs_of(factors);
  const Factor run = factors.back();
  factors.pop_back();
  const int64_t count = run.size == 0 ? 0 : stored_size(cropped(factors));
  for (int64_t index = 0; index < count; ++index) {
    copy(index * run.size, place_of(index, factors) * run.stored, run.size);
  }
}

}  // namespace

Padding no_padding(const Dims& dims) {
  Padding padding;
  for (const int64_t size : dims) {
    padding.push_back({{.size = size, .stored = size}});
  }
  return padding;
}

int64_t stored_size(const Factors& axis) {
  int64_t size = 1;
  for (const Factor& factor : axis) {
    size *= factor.stored;
  }
  return size;
}

Dims stored_dims(const Padding& padding) {
  Dims dims(padding.size());
  std::ranges::transform(padding, dims.begin(), stored_size);
  return dims;
}

Factors merged(const Factors& axis) {
  return merged_where(axis, [](const Factor& factor) { return factor.symbol == kFixed; });
}

bool same_places(const Factors& a, const Factors& b) {
  return std::ranges::equal(runs_of(a), runs_of(b),
                            [](const Factor& x, const Factor& y) { return x.size == y.size && x.stored == y.stored; });
}

bool same_places(const Padding& a, const Padding& b) {
  return std::ranges::equal(a, b, [](const Factors& x, const Factors& y) { return same_places(x, y); });
}

Value poison(Value like) {
  return is_inexact(like.dtype()) ? scalar_like(like, NAN) : highest(like.builder(), like.dtype());
}

Value repad(Value x, const Padding& from, const Padding& to) {
  Padding first;
  Padding after_first;
  Padding before_last;
  Padding last;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    first.push_back(merged(from[axis]));
    last.push_back(merged(to[axis]));
    // Between different factors, the way leads through the true shape.
    const bool alike = have_same_factors(from[axis], to[axis]);
    after_first.push_back(alike ? last.back() : cropped(first.back()));
    before_last.push_back(alike ? last.back() : cropped(last.back()));
  }
  return resize_factors(resize_factors(x, first, after_first), before_last, last);
}

bool needs_gather(const Factors& from, const Factors& to) {
  const auto varies = [](const Factor& factor) { return factor.symbol != kFixed; };
  return std::ranges::any_of(from, varies) && std::ranges::any_of(to, varies) && !have_same_factors(from, to);
}

Dims source_places(const Factors& from, const Factors& to) {
  Dims places(stored_size(to));
  for (int64_t index = 0, count = stored_size(cropped(to)); index < count; ++index) {
    places[place_of(index, to)] = place_of(index, from);
  }
  return places;
}

std::string pad_bytes(const char* elements, hlo::DType dtype, const Padding& padding) {
  const char poison_byte = is_inexact(dtype) ? '\xFF' : dtype == hlo::DType::kBool ? '\x01' : '\x7F';
  std::string padded(hlo::Type{dtype, stored_dims(padding)}.bytes(), poison_byte);
  for_each_run(dtype, padding,
               [&](int64_t from, int64_t to, int64_t bytes) { std::memcpy(&padded[to], elements + from, bytes); });
  return padded;
}

void crop_bytes(const char* padded, hlo::DType dtype, const Padding& padding, char* elements) {
  for_each_run(dtype, padding,
               [&](int64_t to, int64_t from, int64_t bytes) { std::memcpy(elements + to, padded + from, bytes); });
}

}  // namespace torch_tpu::shapes
