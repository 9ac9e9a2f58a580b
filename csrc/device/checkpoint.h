#pragma once

// XLA would merge a checkpoint's second run with its first, and so keep the activations after all. A barrier on what
// the second run starts from makes the two differ. It also takes a result of the backward pass, so that the scheduler
// cannot run every recomputation early.

#include "device/tensor.h"

namespace torch_tpu::device {

// `value` was read from `contents`. If a checkpoint's second run starts from it, it comes back behind a barrier.
// The queue's lock must be held.
graph::ValuePtr hide_origin_if_recomputing(graph::Queue& queue, const Contents& contents, graph::ValuePtr value);

// For compiled graphs, which know where a second run starts: a copy of `saved` that is not ready before `gradient`.
at::Tensor hide_origin(const at::Tensor& saved, const at::Tensor& gradient);

}  // namespace torch_tpu::device
