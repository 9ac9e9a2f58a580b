"""The ways in which an operator is run, and the check of one operator in one of them."""

import contextlib
import functools
from dataclasses import dataclass, replace

import torch
from torch.utils._pytree import tree_leaves

from .compare import metadata_difference, value_difference
from .samples import Sample, copy_tree, seeded, tensors_in

DEVICE = "tpu"
# A few operators have over a thousand samples, which is too much for one program.
SAMPLES_PER_PROGRAM = 100
IN_DOUBLE = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}


class Mismatch(Exception):
    pass


def call(op, sample):
    return op(*sample.args, **sample.kwargs)


def call_in_place(op, sample):
    result = op.inplace_variant(*sample.args, **sample.kwargs)
    if result is not sample.args[0]:
        raise Mismatch("the in-place form does not return its argument")
    return result


def call_with_out(op, sample):
    op(*sample.args, **sample.kwargs)
    return sample.kwargs["out"]


def with_out(op, sample):
    """Adds `out`, which for every other sample is empty and has to grow."""
    result = call(op, sample.to(op, "cpu"))
    out = [tensor.new_full((0,) if sample.number % 2 else tensor.shape, 3) for tensor in tensors_in(result)]
    return replace(sample, kwargs=sample.kwargs | {"out": out[0] if isinstance(result, torch.Tensor) else tuple(out)})


def gradients(op, sample):
    inputs = [tensor for tensor in sample.tensors if tensor.requires_grad]
    outputs = [tensor for tensor in tensors_in(sample.canonical(call(op, sample))) if tensor.requires_grad]
    generator = torch.Generator().manual_seed(sample.number)
    cotangents = [torch.randn(out.shape, generator=generator).to(out.dtype).to(out.device) for out in outputs]
    return torch.autograd.grad(outputs, inputs, cotangents, materialize_grads=True)


RUNNERS = {"gradient": gradients, "inplace": call_in_place, "out": call_with_out}


def dtype_of(op, mode):
    """The dtype in which `mode` runs `op`, or None if it does not apply."""
    supported = op.supported_dtypes("cpu")
    if isinstance(dtype := getattr(torch, mode, None), torch.dtype):
        return dtype if dtype in supported else None
    if mode == "gradient":
        supported = op.supported_backward_dtypes("cpu") if op.supports_autograd else ()
    applies = {"inplace": op.inplace_variant, "out": op.supports_out, "errors": op.error_inputs_func}.get(mode, True)
    preferred = (torch.float32, torch.int64, torch.complex64, *sorted(supported, key=str))
    return next((dtype for dtype in preferred if dtype in supported), None) if applies else None


def samples_of(op, mode, seed):
    """In a seeded random order, so that the first few are a fair draw."""
    order = seeded(op.full_name, mode, seed)
    if mode == "errors":
        made = [error.sample_input for error in op.error_inputs_func(op, "cpu")]
    else:
        made = list(op.sample_inputs_func(op, "cpu", dtype_of(op, mode), mode == "gradient"))
    if mode == "noncontiguous":
        made = [sample.noncontiguous() for sample in made]
    samples = [Sample.of(number, sample) for number, sample in enumerate(made)]
    order.shuffle(samples)
    return samples


@dataclass
class Run:
    """One sample on one device."""

    results: list
    # The canonical results, and then the arguments that the operator writes to.
    values: list
    written: list[int]
    is_random: bool

    @classmethod
    def of(cls, op, mode, sample, device, written=None, dtypes=None):
        copy = sample.to(op, device, dtypes)
        state = torch.get_rng_state()
        result = RUNNERS.get(mode, call)(op, copy)
        is_random = op.has_nondeterministic_output or not torch.equal(state, torch.get_rng_state())
        if written is None:
            outputs = {id(tensor) for tensor in tensors_in(result)}
            pairs = enumerate(zip(sample.tensors, copy.tensors, strict=True))
            written = [i for i, (old, new) in pairs if id(new) not in outputs and not is_same(old, new)]
        values = tree_leaves(result if mode == "gradient" else sample.canonical(result))
        values += [copy.tensors[i] for i in written]
        # Reading a view would be a program of its own; a copy joins the program of all the samples.
        return cls(tree_leaves(result), copy_tree(dense_copy, values), written, is_random)


def is_same(old, new):
    return old.shape == new.shape and bool(((old == new) | old.isnan()).all())


def dense_copy(value):
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return value.detach().clone(memory_format=torch.contiguous_format)
    return value


def to_host(values):
    return [value.cpu() if isinstance(value, torch.Tensor) and not value.is_meta else value for value in values]


@contextlib.contextmanager
def blaming(sample):
    try:
        yield
    except Exception as error:
        message = str(error).strip().partition("\n")[0]
        kind = "" if isinstance(error, Mismatch) else f"{type(error).__name__}: "
        raise Mismatch(f"{kind}{message} in {sample}") from error


def check_values(op, mode, samples, limit, tolerance):
    references = []
    for sample in samples:
        if len(references) == limit:
            break
        # Not every sample suits every form: one that broadcasts cannot run in place.
        with contextlib.suppress(Exception):
            prepared = with_out(op, sample) if mode == "out" else sample
            references.append((prepared, Run.of(op, mode, prepared, "cpu")))
    for start in range(0, len(references), SAMPLES_PER_PROGRAM):
        check_together(op, mode, references[start : start + SAMPLES_PER_PROGRAM], tolerance)
    return len(references)


def check_together(op, mode, references, tolerance):
    """Reads nothing until every sample is recorded, so that they compile as one program."""
    runs = []
    for sample, reference in references:
        with blaming(sample):
            runs.append(Run.of(op, mode, sample, DEVICE, reference.written))
    for (sample, reference), run in zip(references, runs, strict=True):
        with blaming(sample):
            check_run(op, mode, sample, run, reference, tolerance)


def check_run(op, mode, sample, run, reference, tolerance):
    @functools.cache
    def in_double():
        with contextlib.suppress(Exception):
            return Run.of(op, mode, sample, "cpu", reference.written, IN_DOUBLE).values
        return [None] * len(reference.values)

    values = to_host(run.values)
    if difference := metadata_difference(run.results, reference.results):
        raise Mismatch(difference)
    if op.name != "to" and any(tensor.is_cpu for tensor in tensors_in(run.results)):
        raise Mismatch("a result is on the CPU")
    if reference.is_random:
        return
    for i, (actual, expected) in enumerate(zip(values, reference.values, strict=True)):
        if difference := value_difference(op, actual, expected, lambda i=i: in_double()[i], tolerance):
            raise Mismatch(f"result {i}: {difference}")


def raised_by(op, sample, device):
    try:
        to_host(tree_leaves(call(op, sample.to(op, device))))
    except Exception as error:
        return error
    return None


def check_errors(op, samples):
    count = 0
    for sample in samples:
        if (expected := raised_by(op, sample, "cpu")) is None:
            continue
        count += 1
        actual = raised_by(op, sample, DEVICE)
        # A refused fallback is a RuntimeError too, but not the one that was asked for.
        if not isinstance(actual, type(expected)) or "TORCH_TPU_FALLBACK" in str(actual):
            with blaming(sample):
                raise Mismatch(f"raises {actual!r:.90}, not {expected!r:.120}")
    return count


def check(op, mode, *, limit=None, seed=0, tolerance=0.0):
    """Raises Mismatch, or returns how many samples agree with the CPU."""
    samples = samples_of(op, mode, seed)
    if mode == "errors":
        return check_errors(op, samples[:limit])
    return check_values(op, mode, samples, limit, tolerance)
