#include "compile/size_history.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "bucketing/padding_assignment.h"

namespace torch_tpu {
namespace {

using bucketing::ShapeSignature;
using bucketing::SymbolicShapes;

constexpr size_t kMaxEntries = 8;
constexpr int64_t kLaunchesToSettle = 50;
// A prompt's length stays fixed while its answer grows, but changes with the next prompt.
constexpr int64_t kPatienceGrowth = 8;
constexpr size_t kMaxChoices = 1024;

}  // namespace

SizeHistory::SizeHistory(DiskCache& disk, const Hash& key, const ShapeSignature& signature, CacheMode mode)
    : disk_(disk), key_(key), mode_(mode), kinds_(signature.kinds) {
  if (mode != CacheMode::kReadWrite) {
    for (SymbolicShapes& shapes : load()) {
      add(std::move(shapes));
    }
  }
}

uint64_t SizeHistory::buckets_key(const Entry& entry, const ShapeSignature& signature) {
  Hash key;
  const std::vector<int64_t> values = entry.shapes.values(signature);
  for (size_t symbol = 1; symbol < values.size(); ++symbol) {
    if (entry.is_size[symbol]) {
      key.add(bucketing::bucket_of(values[symbol])).add(bucketing::bucket_of(values[symbol] + bucketing::kFewElements));
    }
  }
  return key.word();
}

SizeHistory::Known SizeHistory::known_shapes(const ShapeSignature& signature, const std::vector<size_t>& padded) const {
  const std::scoped_lock lock(mutex_);
  std::multimap<std::tuple<bool, int64_t, int64_t>, const Entry*> by_cost;
  for (const auto& entry : entries_) {
    const SymbolicShapes& shapes = entry->shapes;
    if (shapes.misfits(signature) > 0) {
      continue;
    }
    const bool crops =
        std::ranges::any_of(padded, [&](size_t size) { return shapes.symbol(size) == bucketing::kFixed; });
    const auto [numbers, symbols] = shapes.width();
    by_cost.emplace(mode_ == CacheMode::kReadOnly ? std::tuple(false, -numbers, -symbols)
                                                  : std::tuple(crops && !entry->is_settled, numbers, int64_t{0}),
                    entry.get());
  }
  if (by_cost.empty()) {
    return {};
  }
  const Entry& first = *by_cost.begin()->second;
  if (first.is_settled || first.shapes.is_static()) {
    return {.shapes = {first.shapes}, .is_decided = true};
  }
  if (const auto choice = first.choices.find(buckets_key(first, signature)); choice != first.choices.end()) {
    if (const auto chosen = choice->second.lock(); chosen && chosen->shapes.misfits(signature) == 0) {
      return {.shapes = {chosen->shapes}, .is_decided = true};
    }
  }
  Known known;
  for (const Entry* entry : by_cost | std::views::values) {
    if (!entry->shapes.is_static()) {
      known.shapes.push_back(entry->shapes);
    }
  }
  return known;
}

void SizeHistory::decide(const SymbolicShapes& first, const SymbolicShapes& chosen, const ShapeSignature& signature) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Entry> entry = add(first);
  if (entry->choices.size() == kMaxChoices) {
    entry->choices.clear();
  }
  entry->choices[buckets_key(*entry, signature)] = add(chosen);
}

std::optional<SymbolicShapes> SizeHistory::widened_shapes(const ShapeSignature& signature) const {
  const std::scoped_lock lock(mutex_);
  const auto base =
      mode_ == CacheMode::kWarm
          ? std::ranges::max_element(entries_, {}, [](const auto& entry) { return entry->shapes.width(); })
          : std::ranges::min_element(entries_, {}, [&](const auto& entry) { return entry->shapes.misfits(signature); });
  return base != entries_.end() ? std::optional((*base)->shapes.widened(signature)) : std::nullopt;
}

std::vector<SymbolicShapes> SizeHistory::load() const {
  const std::string stored = disk_.load(key_).value_or("");
  std::vector<SymbolicShapes> candidates;
  for (std::string_view rest = stored; auto shapes = SymbolicShapes::parse(rest, kinds_.size());) {
    candidates.push_back(std::move(*shapes));
  }
  return candidates;
}

std::vector<SymbolicShapes> SizeHistory::stored_shapes(const ShapeSignature& signature) const {
  std::vector<SymbolicShapes> candidates = load();
  std::erase_if(candidates, [&](const SymbolicShapes& shapes) { return shapes.misfits(signature) > 0; });
  std::ranges::stable_sort(candidates, {}, &SymbolicShapes::width);
  return candidates;
}

void SizeHistory::store(const SymbolicShapes& shapes) {
  std::vector<SymbolicShapes> others = load();
  if (!disk_.enabled() || std::ranges::count(others, shapes) > 0) {
    return;
  }
  std::string bytes;
  shapes.append_to(bytes);
  for (size_t i = 0; i < std::min(others.size(), kMaxEntries - 1); ++i) {
    others[i].append_to(bytes);
  }
  disk_.store(key_, bytes);
}

std::shared_ptr<SizeHistory::Entry> SizeHistory::add(SymbolicShapes shapes) {
  const auto known = std::ranges::find_if(entries_, [&](const auto& entry) { return entry->shapes == shapes; });
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return entries_.front();
  }
  if (!shapes.is_static()) {
    store(shapes);
  }
  std::vector<bool> is_size = shapes.size_symbols(kinds_);
  const size_t count = is_size.size();
  entries_.push_front(std::make_shared<Entry>(std::move(shapes), std::move(is_size), std::vector<int64_t>(count),
                                              std::vector<int64_t>(count), kLaunchesToSettle));
  if (entries_.size() > kMaxEntries) {
    entries_.pop_back();
  }
  return entries_.front();
}

SizeHistory::ShapeObservation SizeHistory::remember(SymbolicShapes shapes, const ShapeSignature& signature) {
  const std::scoped_lock lock(mutex_);
  ShapeObservation observation;
  observation.history_ = shared_from_this();
  observation.values_ = shapes.values(signature);
  observation.entry_ = add(std::move(shapes));
  observation.generation_ = generation_;
  return observation;
}

void SizeHistory::ShapeObservation::count_launch(uint64_t turn) const {
  const std::scoped_lock lock(history_->mutex_);
  Entry& entry = *entry_;
  if (std::exchange(entry.last_turn, turn) == turn && turn != 0 && entry.last_values == values_) {
    return;
  }
  std::vector<bool> chosen(values_.size());
  bool all_settled = true;
  bool a_size_settled = false;
  for (size_t symbol = 1; symbol < values_.size(); ++symbol) {
    int64_t& unchanged = entry.launches_unchanged[symbol];
    unchanged = std::exchange(entry.last_values[symbol], values_[symbol]) == values_[symbol] ? unchanged + 1 : 1;
    all_settled &= unchanged >= kLaunchesToSettle;
    chosen[symbol] = unchanged >= entry.patience;
    a_size_settled |= chosen[symbol] && entry.is_size[symbol];
  }
  if (!all_settled && !a_size_settled) {
    return;
  }
  if (all_settled) {
    chosen.assign(chosen.size(), true);
  } else {
    entry.patience *= kPatienceGrowth;
  }
  std::ranges::fill(entry.launches_unchanged, 0);
  history_->add(entry.shapes.narrowed(chosen, values_))->is_settled = true;
  ++history_->generation_;
}

}  // namespace torch_tpu
