#include "graph/size_history.h"

#include <algorithm>
#include <utility>

namespace torch_tpu::graph {
namespace {

using shapes::Form;
using shapes::Outline;

constexpr size_t kMaxForms = 8;
constexpr int64_t kLaunchesToSettle = 50;
// A prompt's length stays fixed while its answer grows, but changes with the next prompt.
constexpr int64_t kPatienceGrowth = 8;

}  // namespace

std::optional<Form> SizeHistory::known_form(const Outline& outline, const std::vector<size_t>& padded) const {
  const std::scoped_lock lock(mutex_);
  const Form* best = nullptr;
  std::pair<bool, size_t> lowest_cost;
  for (const auto& entry : entries_) {
    const Form& form = entry->form;
    if (form.misfits(outline) > 0) {
      continue;
    }
    const bool crops = std::ranges::any_of(padded, [&](size_t size) { return form.symbol(size) == shapes::kFixed; });
    if (const std::pair cost(crops && !entry->is_settled, form.varying_count());
        best == nullptr || cost < lowest_cost) {
      best = &form;
      lowest_cost = cost;
    }
  }
  return best != nullptr ? std::optional(*best) : std::nullopt;
}

Form SizeHistory::widened_form(const Outline& outline) const {
  const std::scoped_lock lock(mutex_);
  const auto nearest = std::ranges::min_element(entries_, {}, [&](const auto& e) { return e->form.misfits(outline); });
  return nearest != entries_.end() ? (*nearest)->form.widened(outline) : Form(outline);
}

std::vector<Form> SizeHistory::load(size_t number_count) const {
  const std::string stored = disk_.load(key_).value_or("");
  std::vector<Form> forms;
  for (std::string_view rest = stored; auto form = Form::parse(rest, number_count);) {
    forms.push_back(std::move(*form));
  }
  return forms;
}

std::vector<Form> SizeHistory::stored_forms(const Outline& outline) const {
  std::vector<Form> forms = load(outline.numbers.size());
  std::erase_if(forms, [&](const Form& form) { return form.misfits(outline) > 0; });
  std::ranges::stable_sort(forms, {}, &Form::varying_count);
  return forms;
}

void SizeHistory::store(const Form& form, size_t number_count) {
  std::vector<Form> others = load(number_count);
  if (!disk_.enabled() || std::ranges::count(others, form) > 0) {
    return;
  }
  std::string bytes;
  form.append_to(bytes);
  for (size_t i = 0; i < std::min(others.size(), kMaxForms - 1); ++i) {
    others[i].append_to(bytes);
  }
  disk_.store(key_, bytes);
}

std::shared_ptr<SizeHistory::Entry> SizeHistory::add(Form form) {
  const auto known = std::ranges::find_if(entries_, [&](const auto& entry) { return entry->form == form; });
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return entries_.front();
  }
  if (!form.is_static()) {
    store(form, kinds_.size());
  }
  std::vector<bool> is_size = form.size_symbols(kinds_);
  const size_t count = is_size.size();
  entries_.push_front(std::make_shared<Entry>(std::move(form), std::move(is_size), std::vector<int64_t>(count),
                                              std::vector<int64_t>(count), kLaunchesToSettle));
  if (entries_.size() > kMaxForms) {
    entries_.pop_back();
  }
  return entries_.front();
}

SizeHistory::Sighting SizeHistory::remember(Form form, const Outline& outline) {
  const std::scoped_lock lock(mutex_);
  if (kinds_.empty()) {
    kinds_ = outline.kinds;
  }
  Sighting sighting;
  sighting.history_ = shared_from_this();
  sighting.values_ = form.values(outline);
  sighting.entry_ = add(std::move(form));
  sighting.generation_ = generation_;
  return sighting;
}

void SizeHistory::Sighting::count_launch() const {
  const std::scoped_lock lock(history_->mutex_);
  Entry& entry = *entry_;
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
  history_->add(entry.form.narrowed(chosen, values_))->is_settled = true;
  ++history_->generation_;
}

}  // namespace torch_tpu::graph
