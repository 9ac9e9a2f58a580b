#pragma once

#include "device/geometry.h"
#include "graph/queue.h"

namespace torch_tpu::device {

// A dense range of a storage, and its value in the dtype, shape and order in which it was written.
struct Piece {
  Geometry geometry;
  graph::ValuePtr value;
  // In place of a value: bytes whose dtype the first read will tell.
  std::shared_ptr<const char> host_bytes;
};

// Both take a view that lies within the piece and has its dtype. Offsets are run-time inputs.
graph::ValuePtr read_view(graph::Queue& queue, const Piece& piece, const Geometry& view);
// Returns the piece's new value.
graph::ValuePtr write_view(graph::Queue& queue, const Piece& piece, const Geometry& view, const graph::ValuePtr& value);

// The same bytes under another dtype, whose size must divide the piece's bounds.
Piece reinterpret(graph::Queue& queue, const Piece& piece, hlo::DType dtype);

}  // namespace torch_tpu::device
