#include "ops/numerics.h"

#include <cmath>

#include "ops/define.h"

namespace torch_tpu::ops {

void check_dtype(bool supported, DType dtype) {
  TORCH_CHECK_NOT_IMPLEMENTED(supported, "not implemented for '", torch_name(dtype), "'");
}

Value floating(Value x) {
  check_dtype(is_float(x.dtype()), x.dtype());
  return x;
}

void check_fits(const Constant& number, DType dtype) {
  if (dtype == DType::kBool) {
    return;
  }
  bool fits = is_complex(dtype) || number.imaginary == 0;
  if (is_inexact(dtype)) {
    fits = fits && (!std::isfinite(number.real) || std::abs(number.real) <= largest_finite(dtype));
  } else {
    // An unsigned type takes negative integers, and wraps them around.
    const double limit = std::ldexp(1, 8 * byte_size(dtype) - (is_signed(dtype) ? 1 : 0));
    const double low = is_signed(dtype) ? -limit : is_inexact(number.dtype) ? 0 : 1 - limit;
    fits = fits && number.real >= low && number.real <= limit - 1;
  }
  TORCH_CHECK(fits, "value cannot be converted to type ", torch_name(dtype), " without overflow");
}

double largest_finite(DType dtype) {
  switch (real_type(dtype)) {
    case DType::kF64: return std::numeric_limits<double>::max();
    case DType::kBF16: return 0x1.fep127;
    case DType::kF16: return 65504;
    case DType::kF8E4M3FN: return 448;
    case DType::kF8E4M3FNUZ: return 240;
    case DType::kF8E5M2:
    case DType::kF8E5M2FNUZ: return 57344;
    default: return std::numeric_limits<float>::max();
  }
}

int significand_bits(DType dtype) {
  switch (real_type(dtype)) {
    case DType::kF64: return 53;
    case DType::kBF16: return 8;
    case DType::kF16: return 11;
    case DType::kF8E4M3FN:
    case DType::kF8E4M3FNUZ: return 4;
    case DType::kF8E5M2:
    case DType::kF8E5M2FNUZ: return 3;
    default: return 24;
  }
}

Value sign_bit(Value x) {
  if (!is_float(x.dtype())) {
    return convert(x, is_signed(x.dtype()) ? x.dtype() : DType::kU8) < 0;
  }
  // Narrowing keeps the sign, and a TPU cannot read the bits of a float64.
  return bitcast(convert(x, DType::kF32), DType::kS32) < 0;
}

Value copy_sign(Value magnitude, Value sign) { return where(sign_bit(sign), -abs(magnitude), abs(magnitude)); }

Value sign(Value x) { return x.dtype() == DType::kBool ? x : convert(x > 0, x.dtype()) - convert(x < 0, x.dtype()); }

Value unit(Value x) {
  if (!is_complex(x.dtype())) {
    return sign(x);
  }
  const Value size = abs(x);
  return where(size == 0, 0, complex(real(x) / size, imag(x) / size));
}

Value scaled(Value x, const Operand& factor) {
  return is_complex(x.dtype()) ? complex(real(x) * factor, imag(x) * factor) : x * factor;
}

Value is_infinite(Value x) {
  if (is_complex(x.dtype())) {
    return is_infinite(real(x)) | is_infinite(imag(x));
  }
  return is_float(x.dtype()) ? abs(widen(x)) == kInfinity : full(x.builder(), {DType::kBool, x.dims()}, false);
}

Value truncate(Value x) { return where(x < 0, ceil(x), floor(x)); }

Value log1p_exp(Value x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Value log_add_exp(Value a, Value b) {
  check_dtype(is_inexact(a.dtype()), a.dtype());
  const Value first_is_larger = real(a) >= real(b);
  const Value large = where(first_is_larger, a, b);
  const Value small = where(first_is_larger, b, a);
  // Equal infinities have no difference.
  return where(is_infinite(real(a)) & (real(a) == real(b)), a, large + log1p(exp(small - large)));
}

Value polynomial(Value x, const std::vector<double>& coefficients) {
  Value total = full_like(x, coefficients.front());
  for (const double coefficient : std::span(coefficients).subspan(1)) {
    total = total * x + coefficient;
  }
  return total;
}

}  // namespace torch_tpu::ops
