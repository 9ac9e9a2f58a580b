"""Runs cases in a process of its own, which the command line replaces if an operator crashes it."""

import contextlib
import random
import re
import time
import warnings
from pathlib import Path

import torch

import torch_tpu

from . import modes
from .cases import ON_LIBTPU, Outcome, known_exceptions
from .samples import dense_operators


def plan(selection, known):
    """Each case's operator and mode, and the most samples to run."""
    operators = dense_operators()
    if strangers := {name for name, _ in known} - {op.full_name for op in operators}:
        raise ValueError(f"known exceptions name operators that do not exist: {sorted(strangers)}")
    chosen = [op for op in operators if re.search(selection.operators, op.full_name)]
    for op in chosen[selection.part :: selection.parts]:
        applicable = [mode for mode in selection.modes if modes.dtype_of(op, mode)]
        if selection.quick and len(applicable) > 1:
            yield op, applicable[0], selection.samples
            yield op, random.Random(f"{op.full_name} {selection.seed}").choice(applicable[1:]), 1
        else:
            yield from ((op, mode, selection.samples) for mode in applicable)


def is_native(op):
    """Whether the backend has a kernel under the operator's own name."""
    packet = getattr(torch.ops.aten, op.aten_name or op.name.removeprefix("nn.functional.").replace(".", "_"), None)
    names = [getattr(packet, overload).name() for overload in packet.overloads()] if packet else []
    return any(
        torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, "PrivateUse1")
        for name in names
    )


def failure_of(op, mode, **options):
    """Empty if the case passes, and None if the CPU accepts none of its samples."""
    try:
        return "" if modes.check(op, mode, **options) else None
    except modes.Mismatch as mismatch:
        failure = str(mismatch)
    # An error that is still pending must not surface in the next case.
    with contextlib.suppress(Exception):
        torch.tpu.synchronize()
    return failure


def judge(failure, entry):
    """The failure to report, and its excuse."""
    if entry is None:
        return failure, ""
    if not failure:
        return "passes, but is listed as a known exception", ""
    return failure, entry.reason if entry.covers(failure) else ""


def run_case(op, mode, limit, seed, entry):
    options = {"limit": limit, "seed": seed}
    failure = failure_of(op, mode, **options)
    if entry and not failure and (limit or seed):
        # Whether an entry is stale shows only on all the samples that it was written for.
        options = {}
        failure = failure_of(op, mode)
    if failure and entry and entry.tolerance and (beyond := failure_of(op, mode, tolerance=entry.tolerance, **options)):
        return beyond, ""
    return None if failure is None else judge(failure, entry)


def refusal_of(programs, targets):
    """Has libtpu compile the programs that were dumped since the last call."""
    refusal = ""
    for path in sorted(Path(programs).glob("*.mlir")):
        text = path.read_text()
        path.unlink()
        for target in targets:
            try:
                torch_tpu.compile_for_target(text, target)
            except RuntimeError as error:
                refusal = refusal or f"{target}: {' '.join(str(error).split())}"
    return refusal


def work(selection, skipped, programs, connection):
    """Sends each case's name and then its outcomes, and None at the end."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    known = known_exceptions()
    for op, mode, limit in list(plan(selection, known))[skipped:]:
        name = op.full_name
        connection.send((name, mode))
        start = time.perf_counter()
        verdict = run_case(op, mode, limit, selection.seed, known.get((name, mode)))
        if verdict is None:
            continue
        connection.send(Outcome(name, mode, *verdict, is_native(op), time.perf_counter() - start))
        if selection.targets:
            refusal = refusal_of(programs, selection.targets)
            entry = known.get((name, mode + ON_LIBTPU)) if refusal or limit is None else None
            connection.send(Outcome(name, mode + ON_LIBTPU, *judge(refusal, entry)))
    connection.send(None)
