"""Pass rates, and docs/operators.md."""

import textwrap
from collections import defaultdict

from .cases import EXTRA_MODES, MODES, ON_LIBTPU

INTRODUCTION = """\
`python -m tests.sweep {arguments}` generated this page. It ran {coverage} of the dense operators in PyTorch's OpInfo
database on XLA's CPU plugin and on the CPU, with CPU fallbacks forbidden. An operator passes a mode if all the samples
that ran do; `tests/sweep/compare.py` gives the tolerances, which are looser than PyTorch's where the device is about as
close to the float64 answer as the CPU is. Random and uninitialised results are compared by shape and dtype only. A mode
that ends in `@libtpu` counts the operators whose programs libtpu compiles."""


def introduction(selection, arguments):
    coverage = f"at most {selection.samples} samples of each" if selection.samples else "every sample"
    if selection.quick:
        coverage += ", in its first mode, and one sample in one other mode,"
    text = INTRODUCTION.format(arguments=" ".join(arguments), coverage=coverage)
    return f"# Operators\n\n{textwrap.fill(text, 120, break_on_hyphens=False)}\n"


def grouped(outcomes, key):
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups


def rates(outcomes):
    """Rows of mode, operators that pass, operators, and percentage. A known exception does not pass."""
    by_mode = grouped(outcomes, lambda outcome: outcome.mode)
    for mode in (mode + suffix for suffix in ("", ON_LIBTPU) for mode in MODES + EXTRA_MODES):
        if cases := by_mode.get(mode):
            passed = sum(not case.failure for case in cases)
            yield mode, passed, len(cases), f"{passed / len(cases):.1%}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(str(cell).replace('|', '/') for cell in line)} |\n" for line in lines)


def names(outcomes):
    return ", ".join(f"`{name}`" for name in sorted({outcome.operator for outcome in outcomes}))


def page(outcomes, selection, arguments):
    failures = grouped((o for o in outcomes if o.failure), lambda o: o.excuse or f"Unexplained: {o.failure[:120]}")
    differences = [
        (names(cases), ", ".join(dict.fromkeys(case.mode for case in cases)), reason)
        for reason, cases in failures.items()
    ]
    falling_back = {o.operator for o in outcomes if "TORCH_TPU_FALLBACK" in o.failure}
    native = {o.operator for o in outcomes if o.native}
    kinds = grouped(
        outcomes, lambda o: "fallback" if o.operator in falling_back else "native" if o.operator in native else "other"
    )

    def listing(title, meaning, kind):
        body = textwrap.fill(names(kinds[kind]) or "None.", 120, break_on_hyphens=False)
        return f"## {title}\n\n{meaning}\n\n{body}\n"

    return "\n".join(
        [
            introduction(selection, arguments),
            "## Pass rates\n\n" + table(["Mode", "Pass", "Operators", "Rate"], rates(outcomes)),
            "## Known differences from the CPU\n\n" + table(["Operators", "Modes", "Reason"], sorted(differences)),
            listing("Falling back", "For some inputs these run on the CPU, with a warning.", "fallback"),
            listing("Native", "The backend has a kernel of this name.", "native"),
            listing("Decomposed", "PyTorch builds these from native operators and views, all on the device.", "other"),
        ]
    )
