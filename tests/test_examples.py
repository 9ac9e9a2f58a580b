"""The examples, and pretrained models from the Hugging Face hub."""

import codecs
import re

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from examples.llama import generate
from examples.mingpt import read_text
from tests.support import count, run_python

SMALL = ["--steps", 200, "--layers", 1, "--heads", 1, "--context", 16, "--sample", 30]


def test_mingpt_learns_a_text_and_continues_it(tmp_path):
    file = tmp_path / "text.txt"
    file.write_text("abcdefgh" * 100)
    output = run_python("examples/mingpt.py", file, *SMALL).stdout
    assert float(re.search(r"loss (\S+)", output)[1]) < 0.05
    assert output.splitlines()[-1].startswith("abcdefgh" * 3)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), (b"short", "needs more than"), (b"\xff\x00" * 99, "not UTF-8")]
)
def test_mingpt_refuses_a_bad_file_in_one_line(tmp_path, content, message):
    file = tmp_path / "text.txt"
    if content is not None:
        file.write_bytes(content)
    done = run_python("examples/mingpt.py", file, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert message in line


@pytest.mark.parametrize("data", [codecs.BOM_UTF8 + "é\nb".encode(), "é\r\nb".encode("utf-16"), "é\rb".encode()])
def test_mingpt_reads_text_as_people_save_it(tmp_path, data):
    (tmp_path / "text.txt").write_bytes(data)
    assert read_text(tmp_path / "text.txt") == "é\nb"


def test_llama_answers():
    output = run_python("examples/llama.py", "What is the capital of France?", "--max-new-tokens", 8).stdout
    assert "Paris" in output


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_pretrained_model_picks_the_cpus_tokens(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = AutoTokenizer.from_pretrained(name)("The history of the computer begins with", return_tensors="pt")
    expected = model.generate(**prompt, do_sample=False, max_new_tokens=16, eos_token_id=None)[0, -16:].tolist()
    assert list(generate(model.to("tpu"), prompt["input_ids"].to("tpu"), 16, temperature=0)) == expected
    # The prompt's program and the one for every later token.
    assert count("compiles") + count("disk_hits") == 2
