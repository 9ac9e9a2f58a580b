// Complex numbers and Fourier transforms.

#include <cmath>

#include "ops/define.h"
#include "ops/numerics.h"

namespace torch_tpu::ops {
namespace {

void check_parts(Value a, Value b) {
  const auto is_part = [](Value x) { return x.dtype() == DType::kF32 || x.dtype() == DType::kF64; };
  TORCH_CHECK_NOT_IMPLEMENTED(is_part(a) && is_part(b), "Expected both inputs to be Float or Double tensors but got ",
                              torch_name(a.dtype()), " and ", torch_name(b.dtype()));
  TORCH_CHECK(a.dtype() == b.dtype(), "Expected object of scalar type ", torch_name(a.dtype()), " but got scalar type ",
              torch_name(b.dtype()), " for second argument");
}

Value angle(Call& call, Value x) {
  call.keep_strides(0, x);
  if (is_complex(x.dtype())) {
    return atan2(imag(x), real(x));
  }
  x = convert(x, is_float(x.dtype()) ? x.dtype() : call.default_dtype());
  return where(is_nan(x), x, where(x < 0, scalar_like(x, kPi), 0));
}

Value transform_axis(Value x, int64_t axis, Fft kind, int64_t length) {
  const int64_t last = x.rank() - 1;
  return move_axis(fft(move_axis(x, axis, last), kind, {length}), last, axis);
}

Value transform_axes(Value x, std::span<const int64_t> axes, Fft kind) {
  for (const int64_t axis : axes) {
    x = transform_axis(x, axis, kind, x.size(axis));
  }
  return x;
}

// `mode` counts the square roots of `points` that PyTorch divides by. XLA's inverses have divided by two of them.
Value normalize(Value x, int64_t points, int64_t mode, bool forward) {
  const int64_t roots = mode - (forward ? 0 : 2);
  if (roots == 0) {
    return x;
  }
  return scaled(x, std::pow(static_cast<double>(points), -0.5 * static_cast<double>(roots)));
}

Value complex_to_complex(Value x, const Dims& axes, int64_t mode, bool forward) {
  check_dtype(is_complex(x.dtype()), x.dtype());
  const Value spectrum = transform_axes(x, axes, forward ? Fft::kForward : Fft::kInverse);
  return normalize(spectrum, product(pick(x.dims(), axes)), mode, forward);
}

Value real_to_complex(Value x, const Dims& axes, int64_t mode, bool one_sided) {
  check_dtype(x.dtype() == DType::kF32 || x.dtype() == DType::kF64, x.dtype());
  if (!one_sided || axes.empty()) {
    return complex_to_complex(complex(x, 0), axes, mode, true);
  }
  const Value half = transform_axis(x, axes.back(), Fft::kRealForward, x.size(axes.back()));
  const Value spectrum = transform_axes(half, std::span(axes).first(axes.size() - 1), Fft::kForward);
  return normalize(spectrum, product(pick(x.dims(), axes)), mode, true);
}

Value complex_to_real(Value x, const Dims& axes, int64_t mode, int64_t length) {
  check_dtype(is_complex(x.dtype()), x.dtype());
  TORCH_CHECK(!axes.empty() && length > 0 && x.size(axes.back()) > length / 2, "Invalid number of data points (",
              length, ") specified");
  const int64_t axis = axes.back();
  const Value half =
      transform_axes(slice_axis(x, axis, 0, length / 2 + 1), std::span(axes).first(axes.size() - 1), Fft::kInverse);
  // The constant and the Nyquist terms of a real signal are real. PyTorch ignores what else they hold; XLA may not.
  const Value frequency = iota(x.builder(), {DType::kS32, half.dims()}, axis);
  const Value cleaned = complex(real(half), where((frequency == 0) | (2 * frequency == length), 0, imag(half)));
  const Value signal = transform_axis(cleaned, axis, Fft::kRealInverse, length);
  return normalize(signal, product(pick(signal.dims(), axes)), mode, false);
}

}  // namespace

TPU_OPS(complex) {
  define("complex", [](Value real, Value imaginary) {
    check_parts(real, imaginary);
    return complex(real, imaginary);
  });
  define("polar", [](Value size, Value phase) {
    check_parts(size, phase);
    return complex(size * cos(phase), size * sin(phase));
  });
  define("angle", lowering<angle>);
  pointwise("sgn", lowering<unit>);
  define("conj_physical.out", [](Value x, Value out) { return convert(conj(x), out.dtype()); });

  define("_fft_c2c", lowering<complex_to_complex>);
  define("_fft_r2c", lowering<real_to_complex>);
  define("_fft_c2r", lowering<complex_to_real>);
}

}  // namespace torch_tpu::ops
