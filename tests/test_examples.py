"""The examples, and pretrained models from the Hugging Face hub."""

import codecs
import re

import pytest
import torch

from examples.mingpt import read_text
from tests.support import count, run_python

SMALL = ["--steps", 60, "--layers", 1, "--heads", 1, "--context", 16, "--sample", 30]


def test_mingpt_learns_a_text_and_continues_it(tmp_path):
    file = tmp_path / "text.txt"
    file.write_text("abcdefgh" * 100)
    output = run_python("examples/mingpt.py", file, *SMALL, "--steps", 200).stdout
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


@pytest.mark.parametrize(
    ("name", "cache"), [("distilbert/distilgpt2", "dynamic"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "static")]
)
def test_a_pretrained_model_picks_the_cpus_tokens(name, cache):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    inputs = AutoTokenizer.from_pretrained(name)("The history of the computer begins with", return_tensors="pt")
    options = {"do_sample": False, "min_new_tokens": 16, "max_new_tokens": 16, "disable_compile": True}
    expected = model.generate(**inputs, **options).tolist()
    assert model.to("tpu").generate(**inputs.to("tpu"), **options, cache_implementation=cache).tolist() == expected
    assert count("launches") >= 16
