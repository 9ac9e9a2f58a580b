#pragma once

// Small formulas and dtype checks that several elementwise families share.

#include <limits>
#include <numbers>

#include "ops/call.h"

namespace torch_tpu::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kPi = std::numbers::pi;

// Raises NotImplementedError, naming the dtype, unless `supported` holds.
void check_dtype(bool supported, DType dtype);
// `x`, which must be a real float.
Value floating(Value x);
// Raises if a Scalar argument overflows `dtype`.
void check_fits(const Constant& number, DType dtype);

double largest_finite(DType dtype);
// The bits in a float's significand, the implicit one included.
int significand_bits(DType dtype);
inline double epsilon(DType dtype) { return 1.0 / static_cast<double>(int64_t{1} << (significand_bits(dtype) - 1)); }

// True for -0.0 too.
Value sign_bit(Value x);
Value copy_sign(Value magnitude, Value sign);
// -1, 0 or 1; 0 for NaN.
Value sign(Value x);
// x / abs(x), or 0.
Value unit(Value x);
// Times a real factor, which is cheaper than a complex product.
Value scaled(Value x, const Operand& factor);
Value is_infinite(Value x);
Value truncate(Value x);
inline Value square(Value x) { return x * x; }
inline Value squared_magnitude(Value x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}
// log(1 + exp(x)), without overflow.
Value log1p_exp(Value x);
// log(exp(a) + exp(b)), likewise.
Value log_add_exp(Value a, Value b);
// The coefficients start at the highest power.
Value polynomial(Value x, const std::vector<double>& coefficients);

}  // namespace torch_tpu::ops
