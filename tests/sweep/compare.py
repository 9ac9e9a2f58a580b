"""What counts as the CPU's answer.

Shapes, dtypes, integers and the places of NaNs and infinities must be equal. Other numbers must be within the tolerance
of `torch.testing.assert_close`, or the wider one that the operator's OpInfo declares. Where the CPU's own rounding
exceeds that, as in long sums or bfloat16, the CPU's answer in float64 decides, as in PyTorch's tests of its
decompositions: ours must be within the tolerance of it, or at most `ROUNDING_ALLOWANCE` times as far as the CPU's.
"""

import torch
from torch.testing._comparison import default_tolerances
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride

ROUNDING_ALLOWANCE = 2


def declared_tolerances(op, dtype):
    for entry in op.decorators:
        if getattr(entry, "device_type", None) not in (None, "cpu", "cuda"):
            continue
        for decorator in getattr(entry, "decorators", [entry]):
            if isinstance(decorator, toleranceOverride) and dtype in decorator.d:
                yield decorator.d[dtype].rtol, decorator.d[dtype].atol
            elif isinstance(decorator, precisionOverride) and dtype in decorator.d:
                yield 0, decorator.d[dtype]


def tolerance_of(op, dtype, at_least):
    pairs = [default_tolerances(dtype), (at_least, at_least), *declared_tolerances(op, dtype)]
    return {"rtol": max(rtol for rtol, _ in pairs), "atol": max(atol for _, atol in pairs)}


def describe(value):
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, torch.Tensor) else type(value).__name__


def metadata_difference(actual, expected):
    ours, theirs = ([describe(value) for value in actual], [describe(value) for value in expected])
    return f"gives {', '.join(ours)}, not {', '.join(theirs)}" if ours != theirs else ""


def as_double(value):
    tensor = torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None).detach().to_dense()
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def value_difference(op, actual, expected, exact, tolerance=0.0):
    """Says how two results differ, if they do. `exact()` gives the float64 result, or None."""
    if not isinstance(expected, torch.Tensor | float | complex):
        return "" if actual == expected else f"gives {actual}, not {expected}"
    dtype = torch.as_tensor(expected).dtype
    if dtype.is_floating_point or dtype.is_complex:
        actual, expected = as_double(actual), as_double(expected)
        limits = tolerance_of(op, dtype, tolerance)
        wrong = ~torch.isclose(actual, expected, equal_nan=True, **limits)
        if wrong.any() and (truth := exact()) is not None and as_double(truth).shape == expected.shape:
            wrong &= ~is_rounding(actual, expected, as_double(truth), limits)
    else:
        wrong = actual != expected
    if not wrong.any():
        return ""
    ours, theirs = actual[wrong], expected[wrong]
    worst = (as_double(ours) - as_double(theirs)).abs().nan_to_num(torch.inf).argmax()
    return f"{len(ours)} of {wrong.numel()} differ, at worst {ours[worst].item():.9g} for {theirs[worst].item():.9g}"


def is_rounding(actual, expected, truth, limits):
    cpu_error = (expected - truth).abs().nan_to_num(0, 0).max()
    near = torch.isclose(actual, truth, **limits) | ((actual - truth).abs() <= ROUNDING_ALLOWANCE * cpu_error)
    return near & expected.isfinite() & truth.isfinite()
