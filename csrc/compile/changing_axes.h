#pragma once

#include <map>
#include <mutex>
#include <set>

#include "bucketing/symbolic_shapes.h"
#include "compile/program.h"

namespace torch_tpu {

// Remembers which axes of uploads keep changing, so that a new program which takes such an upload, a padded result or
// a growing cache is bucketed at its first compile. It is thread-safe.
class ChangingAxes {
 public:
  // Notes the sizes of the program's uploads that vary in `shapes`.
  void note(const Trace& trace, const Program& program, const bucketing::ShapeSignature& signature,
            const bucketing::SymbolicShapes& shapes);
  // Returns static shapes if no size of the program is likely to change.
  bucketing::SymbolicShapes predict(const Trace& trace, const Program& program,
                                    const bucketing::ShapeSignature& signature) const;
  void clear();

 private:
  // This is a dtype, a rank and an axis.
  using Kind = std::tuple<hlo::DType, int64_t, int64_t>;

  bool keeps_changing(const hlo::Type& type, int64_t axis) const;

  mutable std::mutex mutex_;
  std::map<Kind, std::set<int64_t>> sizes_;
};

}  // namespace torch_tpu
