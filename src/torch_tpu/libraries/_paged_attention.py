"""Has the attention of transformers' continuous batching read its cache through the paged kernel.

A layer calls its cache's `update`, which may add to the layer's keywords, and then its attention with those keywords.
So our `update` only writes, and leaves there a function that takes the place of the attention.
"""

import functools
import warnings
from typing import Any

import torch

from torch_tpu._patches import Function
from torch_tpu.kernels import paged_attention
from torch_tpu.kernels.paged_attention import Layout, Requests

_ATTEND = "tpu_attend"
_UNCOVERED_OPTIONS = ("sliding_window", "softcap", "s_aux", "position_bias")


def _sdpa(module: Any, *args: Any, **kwargs: Any) -> Any:
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    return kwargs.pop(_ATTEND, sdpa_attention_forward)(module, *args, **kwargs)


class _Probe:
    """Stands for the cache in one forward pass, to find the layers that attend to just what their cache returns."""

    def __init__(self, model: Any, cache: Any, page_size: int) -> None:
        self.dtype, self.page_size = cache.dtype, page_size
        self.mask = torch.zeros(1, 1, 8, 8, dtype=cache.dtype, device=cache.device)
        self.calls: list[tuple[int, Layout | None]] = []
        tokens = torch.arange(8, device=cache.device)[None]
        with torch.no_grad():
            model(input_ids=tokens * 0, position_ids=tokens, attention_mask=self.mask, cache=self, use_cache=False)

    def get_query_offset(self, layer_idx: int = 0) -> int:
        return 0

    def update(self, key_states: Any, value_states: Any, layer_idx: int, kwargs: dict[str, Any]) -> Any:
        def attend(
            _module: Any,
            query: torch.Tensor,
            key: torch.Tensor,
            value: torch.Tensor,
            attention_mask: Any,
            dropout: float = 0.0,
            scaling: float | None = None,
            **options: Any,
        ) -> Any:
            is_direct = key is key_states and value is value_states and attention_mask is self.mask
            is_plain = not dropout and all(options.get(name) is None for name in _UNCOVERED_OPTIONS)
            _, heads, queries, width = query.shape
            scale = width**-0.5 if scaling is None else float(scaling)
            layout = Layout(self.dtype, heads, key.size(1), width, self.page_size, scale)
            self.calls.append((layer_idx, layout if is_direct and is_plain and query.dtype == self.dtype else None))
            return query.new_zeros(1, queries, heads, value.size(3)), None

        kwargs[_ATTEND] = attend
        return key_states, value_states


class _Pages:
    """Writes and reads the whole cache in one shape. A view for each layer would be sliced out and copied back."""

    def __init__(self, allocator: Any, layouts: dict[int, Layout]) -> None:
        self.rows = allocator.cache_tensor.view(-1, allocator.num_key_value_heads * allocator.head_dim)
        self.layouts = layouts
        self.shifts = {layer: 2 * i * allocator.tokens_per_page for i, layer in enumerate(allocator.layer_indices)}

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def update(self, key_states: Any, value_states: Any, layer_idx: int, kwargs: dict[str, Any]) -> Any:
        layout, shift = self.layouts[layer_idx], self.shifts[layer_idx]
        for states, offset in (key_states, shift), (value_states, shift + layout.page_size):
            self.rows.index_copy_(0, kwargs["write_index"][0] + offset, states[0].transpose(0, 1).flatten(1))
        requests = Requests(kwargs["cu_seq_lens_q"], kwargs["cu_seq_lens_k"]["full_attention"], kwargs["read_index"][0])
        kwargs[_ATTEND] = functools.partial(self._attend, layer_idx, requests)
        return key_states, value_states

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _attend(self, layer: int, requests: Requests, _module: Any, query: torch.Tensor, *_: Any, **__: Any) -> Any:
        layout, shift = self.layouts[layer], self.shifts[layer]
        return paged_attention.attend(layout, query[0].transpose(0, 1), self.rows, requests, shift)[None], None


def _pages_or_obstacle(runner: Any, model: Any) -> _Pages | str:
    from transformers.generation.continuous_batching.cache_allocators import FullAttentionCacheAllocator
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

    cache = runner.cache
    allocator, *others = cache.cache_allocators.values()
    if others or type(allocator) is not FullAttentionCacheAllocator:
        return "the model has a sliding window or compressed keys"
    if ALL_ATTENTION_FUNCTIONS.get(cache.config._attn_implementation) not in (sdpa_attention_forward, _sdpa):
        return "the model's attention is not transformers' own \"sdpa\""
    ALL_ATTENTION_FUNCTIONS.register("sdpa", _sdpa)
    try:
        calls = _Probe(model, cache, allocator.tokens_per_page).calls
    except (AttributeError, TypeError) as error:
        return f"the model needs more of its cache than `update` ({error})"
    layouts = {layer: layout for layer, layout in calls if layout}
    if not len(calls) == len(layouts) == len(allocator.layer_indices):
        return "a layer changes its keys, values or mask, or has sinks, a soft cap, a bias or dropout"
    most_keys = cache.max_tokens_read + cache.max_batch_tokens
    most_pages = most_keys // allocator.tokens_per_page + runner.cb_config.max_requests_per_batch
    obstacles = (paged_attention.obstacle(layout, most_pages, cache.device) for layout in layouts.values())
    return next(filter(None, obstacles), None) or _Pages(allocator, layouts)


def _install(runner: Any, model: Any) -> bool:
    if runner.cache.device.type != "tpu" or not paged_attention.is_wanted():
        return False
    pages = _pages_or_obstacle(runner, model)
    if isinstance(pages, str):
        warnings.warn(f"The paged kernel is not used, because {pages}. Attention gathers its keys.", stacklevel=1)
        return False
    # Zeros get memory at their first write. It is launched alone, so that the first step's program is like any other's.
    torch.accelerator.synchronize(runner.cache.device)
    pages.rows.index_fill_(0, torch.zeros(1, dtype=torch.long, device=runner.cache.device), 0)
    torch.accelerator.synchronize(runner.cache.device)
    runner.cache.update = pages.update
    # The kernel needs no mask, so the host stops building one.
    runner.inputs_and_outputs.attention_mask = None
    return True


def compute_with_the_kernel(compute_batch: Function, self: Any, model: Any, batch_data: dict[str, Any]) -> None:
    """Wraps `ModelRunner.compute_batch`, which is the runner's first sight of the model."""
    if not hasattr(self, "_has_paged_kernel"):
        self._has_paged_kernel = _install(self, model)
    if self._has_paged_kernel:
        # Any other attention would see only the step's own keys.
        if self.cache.config._attn_implementation != "sdpa":
            raise RuntimeError("the model's attention has changed, so continuous batching needs a new manager")
        batch_data.update(attention_mask=None, is_causal=True)
    compute_batch(self, model, batch_data)
