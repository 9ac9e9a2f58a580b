"""Takes each request through every bucket, until no size compiles."""

import itertools
from dataclasses import dataclass, field

from torch_tpu import tpu
from torch_tpu.tools.warm.limits import Limits, with_progress
from torch_tpu.tools.warm.recording import Kind
from torch_tpu.tools.warm.replay import NEW_TOKENS, Case, Replay, recorded_case, takes_a_mask
from torch_tpu.tools.warm.requests import Request

# A pass can show that more sizes change than was known, which outdates the programs of the buckets before it.
_MOST_PASSES = 5
# A gather of so few elements has a program for each count.
_SMALL_SIZES = range(1, 9)
# These go first. They share no factor with each other or with usual models, so they show which sizes change.
_ODD_SIZES = [(3, 29), (5, 37), (7, 43)]


@dataclass
class Warmed:
    name: str
    cases: int = 0
    # This maps each reason to the cases that failed for it.
    failures: dict[str, list[str]] = field(default_factory=dict)


def _bucket_tops(limit: int) -> list[int]:
    """Returns the largest size of every bucket that a program may have, up to the limit."""
    powers = [2**exponent for exponent in range(limit.bit_length())]
    tops = {*_SMALL_SIZES, *powers, *(power * 3 // 2 for power in powers if power >= 128), limit}
    return sorted(size for size in tops if size <= limit)


def _lengths(limit: int, generates: bool, turn: int) -> list[int]:
    if not generates:
        return [top - turn % max(top // 8, 1) for top in _bucket_tops(limit)]
    # A cache moves to its next bucket early, so the prompts near a bucket's top have programs of their own.
    longest = max(limit - NEW_TOKENS, 1)
    near = {top - less for top in _bucket_tops(limit) for less in (0, 1, 4 + turn % 2)}
    return sorted({length for length in near if 0 < length < longest} | {longest})


def _cases(request: Request, recorded: Case, limits: Limits, turn: int) -> list[Case]:
    batches = [recorded.batch] if limits.batch is None else _bucket_tops(limits.batch)
    lengths: list[int | None] = [recorded.length]
    if limits.length is not None and recorded.length is not None:
        lengths = list(_lengths(limits.length, request.call.kind is Kind.GENERATE, turn))
    sizes = list(itertools.product(batches, lengths))
    if turn == 0:
        for batch, length in _ODD_SIZES:
            odd_length = min(length, lengths[-1] or 0) if len(lengths) > 1 else lengths[0]
            odd_batches = {1, min(batch, batches[-1])} if len(batches) > 1 else batches
            sizes[:0] = [(each, odd_length) for each in odd_batches]
    return [
        Case(batch, length, is_padded)
        for batch, length in sizes
        for is_padded in (False, True)
        if not is_padded or (takes_a_mask(request) and batch > 1 and length != 1)
    ]


def warm(request: Request, limits: Limits) -> Warmed:
    recorded = recorded_case(request)
    if recorded is None or request.trains():
        return Warmed(request.name(), failures={"it takes no tensor" if recorded is None else "it trains": []})
    for turn in range(_MOST_PASSES):
        cases, before = _cases(request, recorded, limits, turn), tpu.stats()["compiles"]
        warmed = Warmed(request.name(), len(cases))
        for case in with_progress(cases, f"{warmed.name}, pass {turn + 1}"):
            try:
                Replay(request, recorded, case).run()
            except Exception as error:
                reason = f"{type(error).__name__}: {error}".splitlines()[0]
                warmed.failures.setdefault(reason, []).append(f"batch {case.batch} and length {case.length}")
        if tpu.stats()["compiles"] == before:
            return warmed
    warmed.failures[f"it still compiles after {_MOST_PASSES} passes. `torch-tpu explain` says why"] = []
    return warmed
