"""The size of the Llama step, which PyTorch's environment and JAX's both read."""

from typing import NamedTuple


class LlamaSizes(NamedTuple):
    layers: int = 2
    length: int = 2048
    width: int = 4096
    head_width: int = 128
    key_heads: int = 8
    mlp_width: int = 14336


LLAMA = LlamaSizes()
