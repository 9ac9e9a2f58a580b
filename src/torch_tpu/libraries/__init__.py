"""Adds what other libraries lack for "tpu". Each patch is applied if and when the user imports that library."""

import functools
import importlib
import sys

from torch_tpu._startup.import_hook import adapt_after_import

# This maps each module that is patched to our module that patches it.
_PATCHES = {
    "accelerate.commands.launch": "_accelerate_launch",
    "accelerate.commands.utils": "_accelerate_main",
    "accelerate.state": "_accelerate",
    "accelerate.utils.modeling": "_accelerate_devices",
    "bitsandbytes.backends.cpu.ops": "_bitsandbytes",
    "safetensors.torch": "_safetensors",
    "sentence_transformers.util.environment": "_sentence_transformers",
    "torchao.kernel.intmm": "_torchao",
    "transformers.generation.continuous_batching.cache_allocators.full_attention": "_paged_rows",
    "transformers.generation.continuous_batching.continuous_api": "_continuous_batching",
    "transformers.generation.utils": "_generation",
    "transformers.masking_utils": "_masks",
    "transformers.trainer": "_trainer",
    "transformers.utils": "_flex_attention",
}


def register() -> None:
    for target, ours in _PATCHES.items():
        adapt_after_import(target, functools.partial(_patch, target, ours))


def _patch(target: str, ours: str) -> None:
    importlib.import_module(f"{__name__}.{ours}").patch(sys.modules[target])
