"""Sends mixed requests to `transformers serve` on the CPU, and on the device with a warmed, read-only cache."""

import argparse
import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from openai import OpenAI

REQUESTS, AT_ONCE, LONGEST = 32, 8, 128
TOPICS = ["tides", "a compiler", "sourdough bread", "the planet Mars", "chess openings", "bird migration", "rust"]
DETAILS = ["Keep it short.", "Write for a child of ten.", "Give one example.", "Say what people often get wrong."]
# Without these, the size of the paged cache would follow the free memory, and the programs with it.
SERVER_OPTIONS = [
    "--continuous-batching",
    "--cb-num-blocks",
    "16",
    "--cb-max-batch-tokens",
    "128",
    "--dtype",
    "float32",
]


def requests() -> list[tuple[str, int]]:
    """Returns each request's prompt and the most tokens of its answer."""
    chance = random.Random(0)
    prompts = [[f"Explain {chance.choice(TOPICS)}.", *chance.choices(DETAILS, k=i % 8)] for i in range(REQUESTS)]
    return [(" ".join(sentences), chance.randint(4, 32)) for sentences in prompts]


@contextlib.contextmanager
def server(model: str, device: str, log: Path, under: list[str], **settings: str) -> Iterator[OpenAI]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    place = ["--device", device, "--host", "127.0.0.1", "--port", str(port)]
    command = [sys.executable, *under, "-m", "transformers.cli.transformers", "serve", model, *SERVER_OPTIONS, *place]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | settings)
    try:
        while "Uvicorn running" not in log.read_text():
            if process.poll() is not None:
                sys.exit(f"The server stopped:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        yield OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


def answers(client: OpenAI, model: str) -> tuple[list[str], int, float]:
    """Returns the texts, their count of tokens, and the seconds that they took."""

    def ask(request: tuple[str, int]) -> Any:
        messages: Any = [{"role": "user", "content": request[0]}]
        return client.chat.completions.create(model=model, messages=messages, max_tokens=request[1], temperature=0)

    start = time.perf_counter()
    with ThreadPoolExecutor(AT_ONCE) as threads:
        replies = list(threads.map(ask, requests()))
    texts = [reply.choices[0].message.content for reply in replies]
    return texts, sum(reply.usage.completion_tokens for reply in replies), time.perf_counter() - start


def compiles(log: Path) -> int:
    return log.read_text().count(" ms: compiled ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--folder", type=Path, help="keeps the logs and the cache, so that a second run warms sooner")
    arguments = parser.parse_args()
    model = arguments.model
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["TORCH_TPU_DEBUG"] = "1"
        warm = ["-m", "torch_tpu", "warm", "--batch", str(AT_ONCE), "--length", str(LONGEST)]
        start = time.perf_counter()
        with server(model, "tpu", folder / "warm.log", warm, TORCH_TPU_CACHE_DIR=str(folder / "cache")):
            print(f"Warming took {time.perf_counter() - start:.0f} s and {compiles(folder / 'warm.log')} compiles.\n")

        copy = shutil.copytree(folder / "cache", Path(scratch, "copy"))
        print("| Device | Tokens | Tokens a second | Compiles | Answers that equal the CPU's |\n|---|---|---|---|---|")
        expected = None
        for device in ("cpu", "tpu"):
            log = folder / f"{device}.log"
            with server(model, device, log, [], TORCH_TPU_CACHE_DIR=str(copy), TORCH_TPU_CACHE_MODE="read-only") as api:
                texts, tokens, seconds = answers(api, model)
            expected = expected or texts
            same = sum(ours == theirs for ours, theirs in zip(texts, expected, strict=True))
            print(f"| {device} | {tokens} | {tokens / seconds:.1f} | {compiles(log)} | {same} of {REQUESTS} |")
        return int(same < REQUESTS or compiles(log) > 0)


if __name__ == "__main__":
    sys.exit(main())
