"""Compares libtpu's estimated cycles for a bucketed step with those for the static step of the bucket's size."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

from benchmarks.common import markdown
from torch_tpu import _C, compile_for_target, workloads

Step = Callable[[int], object]
TARGETS = ["v6e:2x2", "v5p:2x2x1"]
LIMIT = 1.35
ON, OFF = range(2)


def training(model: nn.Module, loss_at: Callable[[int], Tensor]) -> Step:
    optimizer = torch.optim.AdamW(model.to("tpu").parameters())

    def step(size: int) -> float:
        optimizer.zero_grad()
        loss = loss_at(size)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def tokens(*shape: int) -> Tensor:
    return torch.randint(512, shape).to("tpu")


def decoder(layers: int) -> nn.Module:
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=512, num_hidden_layers=layers, **sizes)
    model: nn.Module = transformers.LlamaForCausalLM(config)
    return model


def length(layers: int) -> Step:
    model = decoder(layers)

    def loss_at(size: int) -> Tensor:
        causal = torch.ones(1, 1, size, size, dtype=torch.bool, device="tpu").tril()
        logits = model(tokens(8, size), use_cache=False, attention_mask=causal).logits
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens(8, size).flatten())

    return training(model, loss_at)


def batch_and_length(layers: int) -> Step:
    blocks = (nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True) for _ in range(layers))
    model = nn.Sequential(nn.Embedding(512, 256), *blocks, nn.Linear(256, 512))
    return training(model, lambda size: workloads.classification_loss(model, *(tokens(size // 8, size) for _ in "xy")))


def batch(layers: int) -> Step:
    model = nn.Sequential()
    for inputs in [3] + [64] * layers:
        model.extend([nn.Conv2d(inputs, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU()])
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 512)])
    return training(
        model, lambda size: workloads.classification_loss(model, torch.randn(size, 3, 16, 16).to("tpu"), tokens(size))
    )


def cache(layers: int) -> Step:
    model = decoder(layers).to("tpu")

    @torch.no_grad()
    def step(size: int) -> Tensor:
        past = transformers.DynamicCache()
        for layer in range(layers):
            states = [torch.randn(8, 2, size - 1, 64).to("tpu") for _ in "kv"]
            past.update(*states, layer)
            # So that they are inputs, as from an earlier step.
            past.layers[layer].keys, past.layers[layer].values = states
        mask = (torch.rand(8, 1, 1, size) < 0.9).to("tpu")
        logits: Tensor = model(tokens(8, 1), attention_mask=mask, cache=past).logits
        return logits.cpu()

    return step


# Each with sizes that show what changes, a size in a new bucket, and that bucket's size.
WORKLOADS: dict[str, tuple[Callable[[int], Step], list[int], int, int]] = {
    "length": (length, [20, 30], 200, 256),
    "batch_and_length": (batch_and_length, [20, 30], 200, 256),
    "batch": (batch, [3, 5], 200, 256),
    "cache": (cache, [20, 30], 900, 1024),
}


def new_programs(step: Step, size: int, bucketing: int, dump: Path) -> list[str]:
    _C.exchange_bucketing(bucketing)
    known = set(dump.iterdir())
    step(size)
    return [file.read_text() for file in set(dump.iterdir()) - known]


def cycles(programs: list[str], target: str) -> int:
    compiled = [compile_for_target(text, target) for text in programs]
    if unpriced := [name for program in compiled for name in program.unpriced]:
        sys.exit(f"libtpu has no estimate for {', '.join(unpriced)}")
    return sum(program.estimated_cycles for program in compiled)


def main(dump: Path) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.buckets", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--layers", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(WORKLOADS)}")
    os.environ["TORCH_TPU_DUMP"] = str(dump)
    torch.set_float32_matmul_precision("medium")

    rows, worst = [], 0.0
    for name in options.workloads or WORKLOADS:
        make_step, first_sizes, size, bucket = WORKLOADS[name]
        step = make_step(options.layers)
        for first_size in first_sizes:
            new_programs(step, first_size, ON, dump)
        bucketed, static = new_programs(step, size, ON, dump), new_programs(step, bucket, OFF, dump)
        for target in TARGETS:
            ours, limit = cycles(bucketed, target), cycles(static, target)
            worst = max(worst, ours / limit)
            rows.append([f"`{name}`", target, f"{limit:,}", f"{ours:,}", f"{ours / limit:.2f}x"])
            print(*rows[-1], file=sys.stderr)
    print(markdown(["What changes", "Target", "Static, cycles", "Bucketed", "Ratio"], rows))
    sys.exit(0 if worst <= LIMIT else f"a ratio is over {LIMIT}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
