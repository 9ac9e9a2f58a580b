"""Makes an op of the paged kernel, and says where it may be used."""

import functools
import itertools
import os
from typing import NamedTuple

import torch
from torch.library import CustomOpDef

from torch_tpu import _C, tpu
from torch_tpu.kernels import exporting, jax_ops

# These are the bounds of the other tuned kernels' trials, in csrc/ops/trials.cpp.
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 4e-2}
_WIDTHS = (64, 128, 256)
# The kernel's table takes 16 bytes for each page, of a core's 1 MiB for scalars.
_MOST_PAGES = 2**15


class Layout(NamedTuple):
    """Holds what a layer's kernel depends on, apart from the sizes of the step."""

    dtype: torch.dtype
    heads: int
    key_heads: int
    width: int
    page_size: int
    scale: float


class Requests(NamedTuple):
    """Says which queries and which rows of the cache each request has, as `paged.attend` describes."""

    query_starts: torch.Tensor
    key_starts: torch.Tensor
    key_rows: torch.Tensor


def _setting() -> str:
    return os.environ.get("TORCH_TPU_KERNELS", "")


def is_wanted() -> bool:
    # A dry run has no values for a trial.
    if _setting() == "0" or _C.absent_chip() is not None:
        return False
    return _setting() == "interpret" or _C.platform_name() == "tpu"


@functools.cache
def _op() -> CustomOpDef:
    exporting.import_jax()
    from torch_tpu.kernels import paged

    return jax_ops.jax_op("torch_tpu::paged_attention", paged.attend)


def attend(layout: Layout, query: torch.Tensor, cache: torch.Tensor, requests: Requests, shift: int) -> torch.Tensor:
    # As a tensor, the shift lets all layers share one export.
    integers = *(x.int() for x in requests), torch.full((), shift, dtype=torch.int32, device=query.device)
    output: torch.Tensor = _op()(query, cache, *integers, layout.page_size, layout.scale, _setting() == "interpret")
    return output


def obstacle(layout: Layout, most_pages: int, device: torch.device) -> str | None:
    """Returns why the kernel cannot serve steps that read up to that many pages, or None if it can."""
    if _C.mesh()[0]:
        return "the device is a mesh"
    if layout.dtype not in _TOLERANCES:
        return f"it does not take {layout.dtype}"
    if layout.width not in _WIDTHS:
        return f"a head's width is {layout.width}, and not one of {_WIDTHS}"
    if layout.page_size % 16:
        return "the page size is not a multiple of 16"
    if most_pages > _MOST_PAGES:
        return f"a step may read over {_MOST_PAGES:,} pages"
    return _verdict(layout, device)


@functools.cache
def _verdict(layout: Layout, device: torch.device) -> str | None:
    # A trial that fails to compile must not take the caller's pending ops with it.
    tpu.synchronize(device)
    try:
        with torch.device("cpu"):
            difference = _trial(layout, device)
    except (ImportError, RuntimeError, ValueError) as error:
        return f"it fails in a trial: {error}"
    if difference <= _TOLERANCES[layout.dtype]:
        return None
    return f"it differs from the plain lowering by {difference:.3g} of the largest value in a trial"


def _trial(layout: Layout, device: torch.device) -> float:
    """Returns the largest difference from a gather and a dense mask, as a share of the largest value."""
    size, chance = layout.page_size, torch.Generator().manual_seed(0)
    # These are each request's queries and keys: two that decode, a prompt that goes on over tiles, and a new one.
    lengths = [(1, 2 * size + 1), (1, size), (140, size + 137), (5, 5), (0, 0)]
    query_starts, key_starts = ([0, *itertools.accumulate(each)] for each in zip(*lengths, strict=True))
    page_counts = [-(-keys // size) for _, keys in lengths]
    pages = torch.randperm(sum(page_counts), generator=chance).split(page_counts)
    parts = [(2 * size * own[:, None] + torch.arange(size)).flatten() for own in pages]
    key_rows = torch.cat([part[:keys] for part, (_, keys) in zip(parts, lengths, strict=True)]).to(device)
    visible = torch.block_diag(*(torch.ones(queries, keys).tril(keys - queries) for queries, keys in lengths))

    def sample(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=chance, dtype=layout.dtype).to(device)

    shift = 2 * size
    cache = sample(shift + 2 * size * sum(page_counts), layout.key_heads * layout.width)
    # Whatever the scale, each query then attends to a few keys, so that a wrong one shows.
    query = sample(query_starts[-1], layout.heads, layout.width) * (2 / layout.scale / layout.width**0.5)
    requests = Requests(torch.tensor(query_starts).to(device), torch.tensor(key_starts).to(device), key_rows)
    tuned = attend(layout, query, cache, requests, shift)

    with tpu.precision(tpu.Precision.HIGHEST):
        keys, values = (cache[key_rows + shift + x].float().unflatten(1, (-1, layout.width)) for x in (0, size))
        scores = torch.einsum("qhgw,khw->hgqk", query.float().unflatten(1, (layout.key_heads, -1)), keys)
        weights = (scores * layout.scale).masked_fill(visible.to(device) == 0, -torch.inf).softmax(-1)
        plain = torch.einsum("hgqk,khw->qhgw", weights, values).flatten(1, 2)
    return float((tuned - plain).abs().max() / plain.abs().max())
