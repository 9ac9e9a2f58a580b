"""Trains a small character-level GPT on a text file, then samples from it."""

import argparse
import codecs
import math
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        projected = self.query_key_value(self.attention_norm(x))
        query, key, value = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(x))


class GPT(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.zeros(context, width))
        self.body = nn.Sequential(*(Block(width, heads) for _ in range(layers)), nn.LayerNorm(width))
        self.head = nn.Linear(width, vocabulary, bias=False)
        nn.init.normal_(self.characters.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(self.characters(ids) + self.positions[: ids.shape[1]]))
        return logits


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 or UTF-32 with a byte order mark, with any line endings."""
    data = path.read_bytes()
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    text = data.decode(encoding)
    if "\0" in text:
        raise ValueError("it holds NUL bytes")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def train(model: GPT, data: Tensor, steps: int, batch_size: int, device: torch.device) -> float:
    """Returns the last step's loss."""
    windows = data.unfold(0, len(model.positions) + 1, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    warmup = max(steps // 20, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup, 0.55 + 0.45 * math.cos(math.pi * step / steps))
    )
    progress = tqdm(range(steps), desc="training", unit="step")
    for step in progress:
        batch = windows[torch.randint(len(windows), (batch_size,))]
        inputs, targets = batch[:, :-1].to(device), batch[:, 1:].to(device)
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 10 == 0:
            progress.set_postfix(loss=f"{loss.item():.3f}")
    return loss.item()


@torch.no_grad()
def sample(model: GPT, opening: Tensor, count: int, temperature: float) -> list[int]:
    """Continues `opening`, which fills the model's context."""
    window, drawn = opening[None], []
    for _ in range(count):
        following = torch.multinomial((model(window)[:, -1] / temperature).softmax(-1), 1)
        window = torch.cat([window[:, 1:], following], dim=1)
        drawn.append(int(following))
    return drawn


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="text to learn (default: Python's own reference)")
    parser.add_argument("--device", default="tpu")
    parser.add_argument("--steps", type=positive, default=600)
    parser.add_argument("--batch-size", type=positive, default=16)
    parser.add_argument("--context", type=positive, default=64)
    parser.add_argument("--layers", type=positive, default=3)
    parser.add_argument("--heads", type=positive, default=4, help="each adds 32 to the width")
    parser.add_argument("--sample", type=positive, default=400, help="characters to generate")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    try:
        device = torch.device(args.device)
        text = read_text(args.file) if args.file else "\n".join(topics.values())
    except ValueError as error:
        parser.exit(2, f"{args.file} is not UTF-8 text, nor UTF-16 with a byte order mark: {error}\n")
    except (OSError, RuntimeError) as error:
        parser.exit(2, f"{error}\n")
    if len(text) <= args.context:
        parser.exit(2, f"the text has {len(text)} characters, and needs more than --context, {args.context}\n")

    alphabet = sorted(set(text))
    ids = {character: index for index, character in enumerate(alphabet)}
    data = torch.tensor([ids[character] for character in text])
    torch.manual_seed(args.seed)
    model = GPT(len(alphabet), args.context, 32 * args.heads, args.layers, args.heads).to(device)
    print(f"{len(text):,} characters, {sum(p.numel() for p in model.parameters()):,} parameters, on {device}")

    start = time.perf_counter()
    loss = train(model, data, args.steps, args.batch_size, device)
    print(f"loss {loss:.3f} after {args.steps} steps and {time.perf_counter() - start:.1f} s\n")
    drawn = sample(model, data[: args.context].to(device), args.sample, temperature=0.8)
    print(text[: args.context] + "".join(alphabet[index] for index in drawn))


if __name__ == "__main__":
    main()
