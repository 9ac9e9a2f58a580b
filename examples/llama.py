"""Answers a prompt with a Llama-style chat model from transformers."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache, TextStreamer

# The cache's length is a multiple of this, so that most prompts share the program that decodes.
CACHE_STEP = 128


@torch.no_grad()
def generate(model: Any, prompt: torch.Tensor, count: int, temperature: float) -> Iterator[int]:
    """Yields `count` tokens.

    `model.generate` works too. This loop has a cache of one size, so it compiles only twice.
    """
    cache = StaticCache(model.config, max_cache_len=-(-(prompt.shape[1] + count) // CACHE_STEP) * CACHE_STEP)
    ids, seen = prompt, 0
    for _ in range(count):
        positions = torch.arange(seen, seen + ids.shape[1], device=ids.device)[None]
        logits = model(ids, position_ids=positions, cache=cache, logits_to_keep=1).logits[:, -1]
        seen += ids.shape[1]
        if temperature > 0:
            ids = torch.multinomial((logits / temperature).softmax(-1), 1)
        else:
            ids = logits.argmax(-1, keepdim=True)
        yield int(ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="What is a tensor processing unit?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    parser.add_argument("--device", default="tpu")
    parser.add_argument("--max-new-tokens", type=int, default=48)
    parser.add_argument("--temperature", type=float, default=0.0, help="0 always takes the likeliest token")
    args = parser.parse_args()
    if args.max_new_tokens < 1 or args.temperature < 0:
        parser.error("--max-new-tokens must be at least 1, and --temperature at least 0")

    try:
        device = torch.device(args.device)
        tokenizer = AutoTokenizer.from_pretrained(args.model)
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    except (OSError, ValueError, RuntimeError) as error:
        parser.exit(2, f"cannot load {args.model} for {args.device}: {str(error).splitlines()[0]}\n")
    model.to(device)

    if tokenizer.chat_template:
        chat = [{"role": "user", "content": args.prompt}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    else:
        inputs = tokenizer(args.prompt, return_tensors="pt")

    streamer = TextStreamer(tokenizer, skip_special_tokens=True)
    start, count = time.perf_counter(), 0
    for token in generate(model, inputs["input_ids"].to(device), args.max_new_tokens, args.temperature):
        streamer.put(torch.tensor([token]))
        count += 1
        if token == tokenizer.eos_token_id:
            break
    streamer.end()
    print(f"\n{count} tokens in {time.perf_counter() - start:.1f} s on {device}, compiling included")


if __name__ == "__main__":
    main()
