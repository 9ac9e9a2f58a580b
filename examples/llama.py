"""Answers a prompt with a Llama-style chat model from transformers."""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer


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
    sampling = {"do_sample": True, "temperature": args.temperature} if args.temperature else {"do_sample": False}

    start = time.perf_counter()
    output = model.generate(
        **inputs.to(device),
        **sampling,
        max_new_tokens=args.max_new_tokens,
        # A cache of fixed size gives every token the same shapes, and so the same compiled program.
        cache_implementation="static",
        disable_compile=True,
        streamer=TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
    )
    count = output.shape[1] - inputs["input_ids"].shape[1]
    print(f"\n{count} tokens in {time.perf_counter() - start:.1f} s on {device}")


if __name__ == "__main__":
    main()
