"""Holds the largest request that a cache is warmed for."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# A server loads its model in a process of its own, which only the environment reaches.
_VARIABLE = "TORCH_TPU_WARM_LIMITS"


class Limits(NamedTuple):
    """An axis with no limit keeps the size that the script gave it."""

    batch: int | None
    length: int | None


def publish(limits: Limits) -> None:
    os.environ.update({"TORCH_TPU_CACHE_MODE": "warm", _VARIABLE: json.dumps(limits)})


def published() -> Limits | None:
    return Limits(*json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None


def with_progress(items: Sequence[T], label: str) -> Iterable[T]:
    from tqdm import tqdm

    bar: Iterable[T] = tqdm(items, label, unit="size")
    return bar
