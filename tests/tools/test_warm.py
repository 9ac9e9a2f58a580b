"""`torch-tpu warm`, and then serving from a copy of its cache."""

import json
import shutil
import textwrap

import pytest

from tests.support import run_python

# With the argument `serve`, this answers requests of many sizes, and compares them with the CPU.
FRAME = """
import copy, json, random, sys, torch
sys.path.append(".")
from torch import nn
from tests.models import tiny_llama
torch.manual_seed(0)
{script}
on_cpu = copy.deepcopy(model)
model.to("tpu")
if "serve" not in sys.argv:
    answer(model, "tpu", 2, 5)
else:
    chance = random.Random(0)
    for seed in range({requests}):
        sizes, answers = (chance.randint(*{batches}), chance.randint(1, {length})), []
        for each, device in (model, "tpu"), (on_cpu, "cpu"):
            torch.manual_seed(seed)
            answers.append(answer(each, device, *sizes))
        torch.testing.assert_close(*answers)
    print(json.dumps(torch.tpu.stats()))
"""
CLASSIFIER = """
model = nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 3))

@torch.inference_mode()
def answer(model, device, batch, length):
    ids = torch.tensor(torch.randint(49, (batch, length)).tolist(), device=device)
    scores = model(ids + 1)
    return scores.view(batch, length, 3).mean(1).softmax(-1).cpu()
"""
GENERATE = """
model = tiny_llama().eval()

def answer(model, device, batch, length):
    ids, mask = torch.randint(3, 64, (batch, length)), torch.ones(batch, length, dtype=torch.long)
    mask[1:, : length % 2 * (length // 2)] = 0
    output = model.generate(ids.to(device), attention_mask=mask.to(device), max_new_tokens=6, pad_token_id=0)
    return output[:, length:].tolist()
"""
CONTINUOUS = """
from transformers import ContinuousBatchingConfig, GenerationConfig
model = tiny_llama().eval()

def answer(model, device, batch, length):
    results = model.generate_batch(
        [torch.randint(3, 64, (length // (row + 1) + 1,)).tolist() for row in range(batch)],
        generation_config=GenerationConfig(max_new_tokens=4, do_sample=False, eos_token_id=-1, pad_token_id=0),
        continuous_batching_config=ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=16),
        progress_bar=False,
    )
    return [each.generated_tokens for each in results.values()]
"""


def warm(folder, code, *options):
    (folder / "app.py").write_text(textwrap.dedent(code))
    command = ["-m", "torch_tpu", "warm", *options, folder / "app.py"]
    return run_python(*command, check=False, TORCH_TPU_CACHE_DIR=folder / "cache")


@pytest.mark.parametrize(
    ("script", "batch", "length", "answer", "requests"),
    [
        pytest.param(CLASSIFIER, 12, 150, 0, 100, id="a module"),
        pytest.param(GENERATE, None, 20, 6, 12, id="generate"),
        pytest.param(GENERATE, 8, 190, 6, 150, id="generate in any batch", marks=pytest.mark.slow),
        pytest.param(CONTINUOUS, 4, 120, 5, 6, id="continuous batching"),
    ],
)
def test_a_copy_of_the_cache_serves_any_size_with_no_compile(tmp_path, script, batch, length, answer, requests):
    code = FRAME.format(script=script, batches=(1, batch) if batch else (2, 2), length=length, requests=requests)
    done = warm(tmp_path, code, "--length", length + answer, *(["--batch", batch] if batch else []))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "100%|" in done.stderr
    assert "TORCH_TPU_CACHE_MODE=read-only" in done.stdout

    copy = shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    served = run_python(tmp_path / "app.py", "serve", TORCH_TPU_CACHE_DIR=copy, TORCH_TPU_CACHE_MODE="read-only")
    stats = json.loads(served.stdout)
    assert (stats["compiles"], stats["disk_hits"] > 0) == (0, True)


def test_what_cannot_be_warmed_is_named_and_fails_the_command(tmp_path):
    code = """
        import torch
        torch.nn.Linear(4, 2).to("tpu")(torch.ones(3, 4).to("tpu")).tolist()
        torch.nn.PReLU().to("tpu")(torch.ones(3).to("tpu")).sum().backward()
    """
    done = warm(tmp_path, code, "--json", "--length", 4)
    linear, prelu = json.loads(done.stdout)["requests"]
    assert done.returncode == 1
    assert (prelu["name"], prelu["failures"]) == ("PReLU", {"it trains": []})
    assert [case for cases in linear["failures"].values() for case in cases] == [
        "batch 3 and length 1",
        "batch 3 and length 2",
        "batch 3 and length 3",
    ]
    assert all(reason.startswith("RuntimeError") for reason in linear["failures"])
