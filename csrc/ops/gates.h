#pragma once

// One step of a recurrent layer, as ATen's fused cells define it. A bias may be undefined.

#include "ops/call.h"

namespace torch_tpu::ops {

// The hidden state, the cell state, and the gates for the backward pass.
Values lstm_cell(Value input_gates, Value hidden_gates, Value cell, Value input_bias, Value hidden_bias);
// For the gates of either side, the cell state and either bias.
Values lstm_cell_backward(Value grad_hidden, Value grad_next, Value cell, Value next, Value gates, bool has_bias);
// The hidden state, and what the backward pass needs.
Values gru_cell(Value input_gates, Value hidden_gates, Value hidden, Value input_bias, Value hidden_bias);
// For each argument of gru_cell.
Values gru_cell_backward(Value grad_next, Value saved, bool has_bias);

enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

}  // namespace torch_tpu::ops
