"""Compares libtpu's estimated cycles and HBM for a training step, eager and compiled, with its JAX twin's."""

import argparse
import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks import llama
from benchmarks.common import WorkerError, markdown, run_worker
from benchmarks.launches import before_each_launch
from torch_tpu import _C, TargetProgram, compile_for_target, tpu, workloads

WORKLOADS = {"gpt": workloads.BUILT_IN["gpt"], "convnet": workloads.convnet, "llama": llama.workload}
TARGETS = ["v6e:2x2", "v5p:2x2x1"]
LIMIT = 1.1


class _Recorded(Exception):
    """Carries a step's program out before it is launched."""


def record_step(name: str, compiled: bool) -> str:
    """The StableHLO of one step. The device is left with that step pending."""

    def interrupt() -> None:
        raise _Recorded(_C.pending_program(0))

    # JAX's default, and so the same number of passes for each product.
    torch.set_float32_matmul_precision("medium")
    step = WORKLOADS[name](torch.device("tpu"), torch.compile if compiled else lambda function: function)
    before_each_launch(interrupt)
    try:
        step()
    except _Recorded as recorded:
        if tpu.stats()["launches"] == 0:
            return str(recorded)
    raise RuntimeError(f"a step of {name} is not one program")


def our_program(name: str, compiled: bool) -> str:
    return str(run_worker(sys.executable, "cycles", name, "--record", *["--compile"] * compiled))


def estimate(text: str, target: str) -> TargetProgram:
    """In a process of its own, since libtpu keeps most of a gigabyte from each compile."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(compile_for_target, text, target).result()


def compare(ours: TargetProgram, twin: TargetProgram, holds_memory: bool) -> tuple[list[str], bool]:
    """Two cells, and whether the limits hold."""
    cycles, memory = ours.estimated_cycles / twin.estimated_cycles, ours.hbm_bytes / twin.hbm_bytes
    memory_cell = f"{ours.hbm_bytes >> 20:,} ({memory:.2f}x)"
    if unpriced := ours.unpriced + twin.unpriced:
        return [f"unpriced: {', '.join(unpriced)}", memory_cell], False
    holds = cycles <= LIMIT and (memory <= LIMIT or not holds_memory)
    return [f"{ours.estimated_cycles:,} ({cycles:.2f}x)", memory_cell], holds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cycles", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--jax", metavar="PYTHON", help="an interpreter with jax")
    parser.add_argument("--target", action="append", help=f"may be repeated (default: {' and '.join(TARGETS)})")
    parser.add_argument("--record", action="store_true", help="only print one workload's StableHLO, as JSON")
    parser.add_argument("--compile", action="store_true", help="with --record: use torch.compile")
    options = parser.parse_args()
    names = options.workloads or list(WORKLOADS)
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(WORKLOADS)}")
    if options.record:
        print(json.dumps(record_step(names[0], options.compile)))
        return
    if not options.jax:
        parser.error("--jax is required")

    rows, all_hold = [], True
    for name in names:
        texts = [our_program(name, compiled) for compiled in (False, True)]
        twin_text = run_worker(options.jax, "jax_worker", "lower", name)
        for target in options.target or TARGETS:
            twin = estimate(twin_text, target)
            # A small program's HBM depends on what happens to fit on the chip.
            eager, compiled = (compare(estimate(text, target), twin, name == "llama") for text in texts)
            all_hold &= eager[1] and compiled[1]
            cycles, memory = zip(
                [f"{twin.estimated_cycles:,}", f"{twin.hbm_bytes >> 20:,}"], eager[0], compiled[0], strict=True
            )
            rows.append([f"`{name}`", target, *cycles, *memory])
            print(*rows[-1], file=sys.stderr)
    print(
        markdown(["Step", "Target", "JAX, cycles", "Eager", "Compiled", "JAX, MiB of HBM", "Eager", "Compiled"], rows)
    )
    sys.exit(0 if all_hold else f"a ratio is over {LIMIT}, or a program is not priced")


if __name__ == "__main__":
    try:
        main()
    except WorkerError as error:
        sys.exit(str(error))
