"""transformers' continuous batching writes each request into its inputs on the device, with a few ops for each.

Every mix of requests would then be another program. So the inputs are built on the host, padded to a few sizes, and
uploaded whole.
"""

import dataclasses
import itertools
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from torch_tpu import _C
from torch_tpu._patches import Function, wrap
from torch_tpu.libraries._paged_attention import compute_with_the_kernel
from torch_tpu.tools.warm import limits

# A size of 0 or 1 has ops of its own, and smaller batches than these are no faster.
_FEWEST_QUERIES, _FEWEST_KEYS = 8, 256


def _power_of_two(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _keep_inputs_on_the_host(
    initialise: Function,
    self: Any,
    cache: Any,
    config: Any,
    continuous_batching_config: Any,
    device: Any,
    *args: Any,
    **kwargs: Any,
) -> None:
    # The asynchronous mode has inputs on the host already, and copies them itself.
    self._uploads_to = device if device.type == "tpu" and not continuous_batching_config.use_async_batching else None
    place = torch.device("cpu") if self._uploads_to else device
    initialise(self, cache, config, continuous_batching_config, place, *args, **kwargs)


def _upload_inputs(get_model_kwargs: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    inputs = get_model_kwargs(self, *args, **kwargs)
    return tree_map_only(torch.Tensor, lambda x: x.to(self._uploads_to), inputs) if self._uploads_to else inputs


def _always_pad(initialise: Function, self: Any, *args: Any, **kwargs: Any) -> None:
    initialise(self, *args, **kwargs)
    self.pad_inputs = self.pad_inputs or self.cache.device.type == "tpu"


def _pad_to_powers_of_two(
    pad: Function, self: Any, num_q_tokens: int, max_kv_read: int, *args: Any, **kwargs: Any
) -> Any:
    if self.cache.device.type != "tpu":
        return pad(self, num_q_tokens, max_kv_read, *args, **kwargs)
    queries = min(_power_of_two(num_q_tokens, _FEWEST_QUERIES), self.cache.max_batch_tokens)
    # Attention's keys are those that it reads from the cache, and then one for each query.
    keys = _power_of_two(max(max_kv_read, 1) + queries, _FEWEST_KEYS)
    return queries, min(keys - queries, self.cache.max_tokens_read)


def _compute_unbucketed(compute_batch: Function, *args: Any, **kwargs: Any) -> None:
    was_set = _C.exchange_own_padding(True)
    try:
        compute_batch(*args, **kwargs)
    finally:
        _C.exchange_own_padding(was_set)


def _padded_sizes(runner: Any, wanted: limits.Limits) -> list[tuple[int, int]]:
    """Returns the counts of queries and of cached keys that a step within the limits may be padded to."""
    batch = wanted.batch or runner.cb_config.max_requests_per_batch
    tokens = min(batch * (wanted.length or runner.cache.max_tokens_read), runner.cache.max_tokens_read)
    counts = sorted({min(2**exponent, tokens) for exponent in range(tokens.bit_length() + 1)})
    # A step's queries count among its keys, so there are no more of the two together than there are tokens.
    steps = [(q, keys - q) for q in counts for keys in counts if q <= keys and q < 2 * runner.cache.max_batch_tokens]
    return sorted({runner.maybe_pad_inputs(queries, cached, 1, False) for queries, cached in steps})


@torch.no_grad()
def _warm_each_size(warm_up: Function, self: Any, model: Any) -> None:
    """transformers would run the largest step that fits, for the sake of CUDA graphs' memory."""
    if self.cache.device.type != "tpu":
        warm_up(self, model)
        return
    from transformers.generation.continuous_batching.requests import RequestStatus

    wanted, inputs = limits.published(), self.inputs_and_outputs
    sizes = limits.with_progress(_padded_sizes(self, wanted), "Continuous batching") if wanted else []
    # The cache gets its memory at the first step, whose program is therefore another.
    for queries, cached in itertools.chain([self.maybe_pad_inputs(1, 1, 1, False)], sizes):
        with self._fake_requests(1, RequestStatus.PREFILLING, 1, 0) as requests:
            inputs.prepare_batch_tensors(requests, self.logit_processor, False, queries, cached, use_padding=True)
            self.compute_batch(model, inputs.get_model_kwargs(use_padding=True))
            inputs.retrieve_device_outputs()
    self.cache.reset()


def _round_the_count_of_requests(resolve: Function, *args: Any, **kwargs: Any) -> Any:
    """`generate_batch` sizes its inputs by its count of prompts, so each count would have programs of its own."""
    hints, device = kwargs.get("workload_hints"), kwargs.get("device")
    if device is not None and device.type == "tpu" and hints is not None and hints.num_requests > 0:
        rounded = _power_of_two(hints.num_requests, _FEWEST_QUERIES)
        kwargs["workload_hints"] = dataclasses.replace(hints, num_requests=rounded)
    return resolve(*args, **kwargs)


def patch(api: Any) -> None:
    wrap(api, "resolve_continuous_batching_config", _round_the_count_of_requests)
    wrap(api.ContinuousBatchingIOs, "__init__", _keep_inputs_on_the_host)
    wrap(api.ContinuousBatchingIOs, "get_model_kwargs", _upload_inputs)
    wrap(api.ModelRunner, "__init__", _always_pad)
    wrap(api.ModelRunner, "maybe_pad_inputs", _pad_to_powers_of_two)
    wrap(api.ModelRunner, "compute_batch", compute_with_the_kernel)
    wrap(api.ModelRunner, "compute_batch", _compute_unbucketed)
    wrap(api.ModelRunner, "warmup", _warm_each_size)
