"""Compiling for a TPU that is not there."""

import re
from dataclasses import dataclass, field

from torch_tpu import _C, _plugins


@dataclass(frozen=True)
class TargetProgram:
    """What libtpu's compiler says of one program. These are its estimates, not measurements."""

    argument_bytes: int
    output_bytes: int
    aliased_bytes: int
    temporary_bytes: int
    costs: dict[str, float]
    optimized_hlo: bytes = field(repr=False)

    @property
    def hbm_bytes(self) -> int:
        return self.argument_bytes + self.output_bytes - self.aliased_bytes + self.temporary_bytes

    @property
    def estimated_cycles(self) -> int:
        """Summed over the fusions. A loop's body counts once, and an unpriced fusion counts 2**63 - 1."""
        return sum(int(cycles) for cycles in re.findall(rb'"estimated_cycles":"(\d+)"', self.optimized_hlo))


def compile_for_target(text: str, target: str) -> TargetProgram:
    """Compiles a StableHLO module, such as TORCH_TPU_DUMP writes, for a slice such as "v5p:2x2x1" or "v6e:2x2"."""
    plugin = _plugins.tpu_plugin()
    if not plugin:
        raise RuntimeError("compiling for a TPU needs libtpu: install the `tpu` extra")
    signature = re.search(r"@main\((.*?)\) (?:->|\{)", text, re.DOTALL)
    if signature is None:
        raise ValueError("the text is not a StableHLO module with a function @main")
    return TargetProgram(*_C.compile_for_target(plugin, target, text, signature[1].count("%")))
