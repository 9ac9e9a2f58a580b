"""transformers reads a padding mask to see whether it can be dropped, which splits each step of decoding in two."""

from typing import Any

from torch_tpu._patches import Function, wrap


def _keep_the_mask_of_one_query(make_mask: Function, *args: Any, **kwargs: Any) -> Any:
    padding = kwargs.get("attention_mask")
    if padding is not None and padding.device.type == "tpu" and kwargs.get("q_length") == 1:
        kwargs.update(allow_is_causal_skip=False, allow_is_bidirectional_skip=False)
    return make_mask(*args, **kwargs)


def patch(masking: Any) -> None:
    wrap(masking, "sdpa_mask", _keep_the_mask_of_one_query)
    masking.AttentionMaskInterface.register("sdpa", masking.sdpa_mask)
