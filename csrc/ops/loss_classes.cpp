// Losses over class labels. A label is matched against an iota, which a TPU fuses with the softmax around it, while a
// gather or scatter would run alone and element by element.

#include "ops/loss.h"

namespace torch_tpu::ops {
namespace {

// The class of each sample. Scores have their classes on axis 1, or on axis 0 if that is the only one.
class Labels {
 public:
  Labels(Call& call, Value scores, Value target, std::optional<int64_t> ignored, Fault fault)
      : axes_{scores.rank() > 1 ? 1 : 0} {
    const Dims samples = other_axes(scores.rank(), axes_);
    const int64_t classes = scores.size(axes_[0]);
    const Value labels = convert(reshape(target, pick(scores.dims(), samples)), DType::kS64);
    counted_ = ignored ? labels != *ignored : full(call.builder(), {DType::kBool, labels.dims()}, true);
    call.check(counted_ & ((labels < 0) | (labels >= classes)), fault,
               "a target is out of bounds for " + std::to_string(classes) + " classes");
    const Value narrow = where(counted_, convert(labels, DType::kS32), -1);
    is_label_ =
        broadcast_in_dim(narrow, scores.dims(), samples) == coordinates(call.builder(), scores.dims(), axes_[0]);
  }

  Value is_label() const { return is_label_; }
  // Each sample's score for its label, or 0. Selecting, unlike multiplying, hides infinities in the other classes.
  Value picked(Value scores) const { return total(where(is_label_, scores, 0)); }
  Value total(Value per_class) const { return sum(per_class, axes_); }
  Value spread(Value per_sample, Value scores) const { return spread_over(per_sample, scores, axes_); }
  // Each sample's weight, which is 0 if it is ignored.
  Value weights(Value class_weights, Value scores) const {
    return class_weights.defined() ? picked(spread_along(class_weights, scores, axes_))
                                   : convert(counted_, scores.dtype());
  }

 private:
  Dims axes_;
  Value counted_, is_label_;
};

Values nll_loss(Call& call, Value self, Value target, Value weight, int64_t reduction, int64_t ignored) {
  check_floating("nll_loss", self);
  check_same_dtype(self, weight);
  const Value x = widen(self);
  const Labels labels(call, x, target, ignored, Fault::kIndex);
  const Value weights = labels.weights(weight, x);
  const Value losses = 0 - (weight.defined() ? labels.picked(x) * weights : labels.picked(x));
  if (reduction == kNoReduction && x.rank() > 1) {
    return {convert(losses, self.dtype()), scalar_like(self, 0)};
  }
  const Dims samples = range(0, losses.rank());
  const Value total = sum(losses, samples);
  const Value total_weight = sum(weights, samples);
  return {convert(reduction == kMeanReduction ? total / total_weight : total, self.dtype()),
          convert(total_weight, self.dtype())};
}

Value nll_loss_backward(Call& call, Value grad_output, Value self, Value target, Value weight, int64_t reduction,
                        int64_t ignored, Value total_weight) {
  check_floating("nll_loss_backward", self);
  const Value x = widen(self);
  const Labels labels(call, x, target, ignored, Fault::kIndex);
  const Value weights = labels.weights(weight, x);
  Value grad = -convert(reshape(grad_output, reduction == kNoReduction ? weights.dims() : Dims{}), x.dtype());
  if (reduction == kMeanReduction) {
    // The saved total is rounded to a narrow float, which cannot even count a large batch.
    grad = grad / (is_narrow_float(self.dtype()) ? sum(weights, range(0, weights.rank())) : reshape(total_weight, {}));
  }
  const Value each = weight.defined() ? grad * weights : broadcast_to(grad, weights.dims());
  return convert(where(labels.is_label(), labels.spread(each, x), 0), self.dtype());
}

void check_spatial_labels(Value self, Value target, Value weight) {
  TORCH_CHECK(target.rank() == 3,
              "only batches of spatial targets supported (3D tensors) but got targets of dimension: ", target.rank());
  TORCH_CHECK(self.rank() == 4,
              "only batches of spatial inputs supported (4D tensors), but got input of dimension: ", self.rank());
  TORCH_CHECK(target.dtype() == DType::kS64 || target.dtype() == DType::kU8, "expected scalar type Long but found ",
              torch_name(target.dtype()));
  TORCH_CHECK(!weight.defined() || weight.numel() == self.size(1),
              "weight tensor should be defined either for all or no classes");
  TORCH_CHECK(pick(self.dims(), {0, 2, 3}) == target.dims(), "size mismatch (got input: ", to_string(self.dims()),
              " , target: ", to_string(target.dims()), ")");
}

}  // namespace

TPU_OPS(loss_classes) {
  define("nll_loss_forward", lowering<nll_loss>);
  define("nll_loss_backward", lowering<nll_loss_backward>);
  define("nll_loss2d_forward",
         [](Call& call, Value self, Value target, Value weight, int64_t reduction, int64_t ignored) {
           check_spatial_labels(self, target, weight);
           return nll_loss(call, self, target, weight, reduction, ignored);
         });
  define("nll_loss2d_backward", [](Call& call, Value grad, Value self, Value target, Value weight, int64_t reduction,
                                   int64_t ignored, Value total_weight) {
    check_spatial_labels(self, target, weight);
    return nll_loss_backward(call, grad, self, target, weight, reduction, ignored, total_weight);
  });
}

}  // namespace torch_tpu::ops
