"""Has every layer of continuous batching index the whole paged cache, and not a view that starts at its own offset.

A view would be sliced out and copied back, and its offset would make each layer a program of its own.
"""

from typing import Any

import torch

from torch_tpu._patches import Function, wrap


class _ShiftedRows:
    """Stands for `rows[shift:]` in the two ops that a cache's `update` has."""

    def __init__(self, rows: torch.Tensor, shift: int) -> None:
        self._rows, self._shift = rows, shift

    def index_copy_(self, dim: int, index: torch.Tensor, source: torch.Tensor) -> None:
        self._rows.index_copy_(dim, index + self._shift, source)

    @classmethod
    def __torch_function__(cls, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.index_select:
            return NotImplemented
        self, dim, index = args
        return self._rows.index_select(dim, index + self._shift)


def _index_the_whole_cache(register: Function, self: Any, *args: Any, **kwargs: Any) -> None:
    register(self, *args, **kwargs)
    if self.cache_tensor.device.type == "tpu":
        rows = self.cache_tensor.flatten(0, 1)
        self._kv_token_views = {
            layer: tuple(_ShiftedRows(rows, len(rows) - len(view)) for view in views)
            for layer, views in self._kv_token_views.items()
        }


def patch(full_attention: Any) -> None:
    wrap(full_attention.FullAttentionCacheAllocator, "register_cache_tensor", _index_the_whole_cache)
