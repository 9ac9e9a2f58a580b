"""Before its first token, `generate()` reads the device three times for checks that need no device."""

from typing import Any

import torch

from torch_tpu._patches import Function, wrap

_SPECIAL_TOKENS = ("_bos_token_tensor", "_eos_token_tensor", "_pad_token_tensor", "_decoder_start_token_tensor")


def _check_special_tokens_before_their_upload(
    prepare: Function,
    self: Any,
    generation_config: Any,
    kwargs_has_attention_mask: bool | None = None,
    device: Any = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    target = torch.device(self.device if device is None else device)
    if target.type != "tpu":
        prepare(self, generation_config, kwargs_has_attention_mask, device, *args, **kwargs)
        return
    prepare(self, generation_config, kwargs_has_attention_mask, "cpu", *args, **kwargs)
    for name in _SPECIAL_TOKENS:
        if (tokens := getattr(generation_config, name)) is not None:
            setattr(generation_config, name, tokens.to(target))


def _leave_an_unused_prompt_unread(get_processors: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    config, prompt = kwargs.get("generation_config"), kwargs.get("encoder_input_ids")
    if config is not None and prompt is not None and prompt.device.type == "tpu":
        # Only these two options look at the prompt, and the check for a stand-in prompt is for them.
        is_used = config.encoder_repetition_penalty not in (None, 1.0) or config.encoder_no_repeat_ngram_size
        if not is_used:
            kwargs["encoder_input_ids"] = None
    return get_processors(self, *args, **kwargs)


def patch(generation: Any) -> None:
    wrap(generation.GenerationMixin, "_prepare_special_tokens", _check_special_tokens_before_their_upload)
    wrap(generation.GenerationMixin, "_get_logits_processor", _leave_an_unused_prompt_unread)
