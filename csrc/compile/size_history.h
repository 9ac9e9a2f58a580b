#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <unordered_map>

#include "base/settings.h"
#include "bucketing/symbolic_shapes.h"
#include "compile/disk_cache.h"

namespace torch_tpu {

// Tracks which numbers have been changing among the programs of one structure. It is thread-safe.
class SizeHistory : public std::enable_shared_from_this<SizeHistory> {
  struct Entry;

 public:
  // Holds the values that one program gave to the symbols of some symbolic shapes.
  class ShapeObservation {
   public:
    // Counts a launch with these values. A size that keeps its value for long enough becomes fixed again, which
    // outdates all earlier observations. The repeated parts of one trace count once: they have the same `turn`, which
    // is otherwise 0.
    void count_launch(uint64_t turn) const;
    bool is_outdated() const { return generation_ != history_->generation_; }

   private:
    friend class SizeHistory;

    std::shared_ptr<SizeHistory> history_;
    std::shared_ptr<Entry> entry_;
    std::vector<int64_t> values_;
    uint64_t generation_ = 0;
  };

  // Lists the known shapes that fit a signature.
  struct Known {
    // The narrowest come first, but those in which the sizes of padded inputs are fixed come last, since those inputs
    // would need cropping. In a read-only cache, the widest come first.
    std::vector<bucketing::SymbolicShapes> shapes;
    // This is set if the first is to be used, whether or not another has its program compiled.
    bool is_decided = false;
  };

  SizeHistory(DiskCache& disk, const Hash& key, const bucketing::ShapeSignature& signature, CacheMode mode);

  // `padded` has the positions of the sizes that inputs have padding in.
  Known known_shapes(const bucketing::ShapeSignature& signature, const std::vector<size_t>& padded) const;
  // Makes `known_shapes` give `chosen` wherever it would give `first`, in the buckets of this signature.
  void decide(const bucketing::SymbolicShapes& first, const bucketing::SymbolicShapes& chosen,
              const bucketing::ShapeSignature& signature);
  // Returns the shapes on disk that fit `signature`, narrowest first.
  std::vector<bucketing::SymbolicShapes> stored_shapes(const bucketing::ShapeSignature& signature) const;
  // Returns known shapes, if there are any, widened to fit `signature`. They are the nearest, or in a cache that is
  // being warmed the widest.
  std::optional<bucketing::SymbolicShapes> widened_shapes(const bucketing::ShapeSignature& signature) const;
  ShapeObservation remember(bucketing::SymbolicShapes shapes, const bucketing::ShapeSignature& signature);

 private:
  struct Entry {
    bucketing::SymbolicShapes shapes;
    // These three are indexed by symbol.
    std::vector<bool> is_size;
    std::vector<int64_t> last_values;
    std::vector<int64_t> launches_unchanged;
    // A size becomes fixed after this many launches without a change, even if other sizes go on changing.
    int64_t patience;
    // This is set if the entry was made by fixing sizes that had stopped changing.
    bool is_settled = false;
    uint64_t last_turn = 0;
    // For each combination of buckets that has been decided, this is the entry to use.
    std::unordered_map<uint64_t, std::weak_ptr<Entry>> choices;
  };

  static uint64_t buckets_key(const Entry& entry, const bucketing::ShapeSignature& signature);
  std::vector<bucketing::SymbolicShapes> load() const;
  void store(const bucketing::SymbolicShapes& shapes);
  std::shared_ptr<Entry> add(bucketing::SymbolicShapes shapes);

  DiskCache& disk_;
  Hash key_;
  CacheMode mode_;
  mutable std::mutex mutex_;
  // The most recently used comes first.
  std::list<std::shared_ptr<Entry>> entries_;
  std::vector<uint8_t> kinds_;
  std::atomic<uint64_t> generation_ = 0;
};

}  // namespace torch_tpu
