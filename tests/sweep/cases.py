"""What the command line and its workers exchange. Nothing here imports torch."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

MODES = ("float32", "bfloat16", "int64", "bool", "complex64", "gradient", "noncontiguous", "inplace", "out", "errors")
EXTRA_MODES = ("float16", "float64", "int32", "int8", "uint8", "complex128")
ON_LIBTPU = "@libtpu"


@dataclass(frozen=True)
class Selection:
    operators: str = ""
    modes: tuple[str, ...] = MODES
    samples: int | None = None
    # Each operator runs in its first mode, and with a single sample in one more, drawn by its name.
    quick: bool = False
    seed: int = 0
    targets: tuple[str, ...] = ()
    allow_fallback: bool = False
    part: int = 0
    parts: int = 1


@dataclass(frozen=True)
class Outcome:
    operator: str
    mode: str
    # Empty if the case passed.
    failure: str = ""
    # The reason that a known exception gives for the failure.
    excuse: str = ""
    native: bool = False
    seconds: float = 0.0

    @property
    def unexpected(self):
        return bool(self.failure) and not self.excuse


@dataclass(frozen=True)
class Known:
    operators: list[str]
    modes: list[str]
    reason: str
    match: str = ""
    tolerance: float | None = None

    def covers(self, failure):
        return re.search(self.match, failure) is not None


def known_exceptions():
    """Maps (operator, mode) to its entry."""
    entries = {}
    for path in sorted((Path(__file__).parent / "known").glob("*.toml")):
        for fields in tomllib.loads(path.read_text()).get("exception", []):
            entry = Known(**fields)
            for case in ((operator, mode) for operator in entry.operators for mode in entry.modes):
                if case in entries or case[1].removesuffix(ON_LIBTPU) not in MODES + EXTRA_MODES:
                    raise ValueError(f"{path.name}: {case} is listed twice, or its mode does not exist")
                entries[case] = entry
    return entries
