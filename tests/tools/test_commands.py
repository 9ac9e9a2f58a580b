"""`torch-tpu doctor` and `cache`, and what all commands refuse."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from tests.planting import report_of
from tests.runtime.test_platform import add_pci_device
from torch_tpu.__main__ import main
from torch_tpu._startup import plugins
from torch_tpu.commands import doctor


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs in this process, and returns the status and all output."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["torch-tpu", *map(str, arguments)])
        try:
            status = main()
        except SystemExit as request:
            status = request.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["warm", __file__], "needs --batch, --length or both"),
        (["warm", "--batch", "0", __file__], "from 1 to 16,777,216"),
        (["plan", "--target", "v9-8", __file__], "v4, v5e, v5p, v6e, 7x"),
        (["plan", "--target", "v6e-7", __file__], "no usual slice of 7 chips"),
        (["plan", "--target", "a100", __file__], "or GPUs, as in h100-8"),
        (["plan", "--target", "h100-12", __file__], "whole hosts of 8"),
        (["plan", "--target", "h100-4", "--ranks", "5", __file__], "from 1 to 4"),
        pytest.param(["plan", "--target", "v6e-4", "--ranks", "5", __file__], "from 1 to 4", marks=pytest.mark.libtpu),
        (["plan", "--target", "v6e-4", "--steps", "0", __file__], "--steps must be"),
        (["explain", "missing.py"], "missing.py is not a script"),
        (["memory", "--output", "missing/page.html", __file__], "cannot write missing/page.html"),
        (["compare", "--tolerance", "nan", __file__], "--tolerance must be"),
    ],
)
def test_bad_input_is_refused_in_one_line(command, arguments, words):
    status, output = command(*arguments)
    assert (status, output.count("\n")) == (2, 1)
    assert words in output


@pytest.mark.parametrize(
    ("target", "plugin", "extra"), [("v6e-8", "tpu_plugin", "tpu"), ("h100-8", "cuda_plugin", "gpu-compiler")]
)
def test_a_missing_compiler_names_the_extra(command, monkeypatch, target, plugin, extra):
    monkeypatch.setattr(plugins, plugin, lambda: "")
    status, output = command("plan", "--target", target, __file__)
    assert (status, output.count("\n")) == (2, 1)
    assert f'`{extra}` extra: pip install ".[{extra}]"' in output


def test_the_cache_is_listed_and_cleared_but_for_other_files(command, monkeypatch, tmp_path):
    torch.ones(31).to("tpu").asinh().cpu()
    entry = next(Path(os.environ["TORCH_TPU_CACHE_DIR"]).iterdir())
    shutil.copy(entry, tmp_path)
    (tmp_path / "notes.txt").touch()
    monkeypatch.setenv("TORCH_TPU_CACHE_DIR", str(tmp_path))
    listed = json.loads(command("cache", "--json")[1])
    assert ([each["name"] for each in listed["entries"]], listed["bytes"]) == ([entry.name], entry.stat().st_size)
    assert entry.name in command("cache")[1]
    assert command("cache", "clear")[1].startswith("Deleted 1 file,")
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_the_doctor_runs_its_checks_on_a_healthy_machine():
    report = report_of("doctor")
    states = {finding["topic"]: finding["state"] for finding in report["findings"]}
    assert report["ok"]
    assert {states[topic] for topic in ("versions", "CPU plugin", "settings", "cache", "check", "dtypes")} == {"ok"}
    assert states["libtpu"] == ("ok" if plugins.tpu_plugin() else "note")


def test_the_doctor_names_who_holds_a_chip(tmp_path):
    add_pci_device(tmp_path, 0, "0x006f")
    process = tmp_path / "proc/4242"
    (process / "fd").mkdir(parents=True)
    (process / "fd/7").symlink_to("/dev/vfio/0")
    (process / "cmdline").write_text("python\0train.py\0")
    found = {finding.topic: finding for finding in doctor.examine(tmp_path)}
    assert found["chips"].detail == "1 device of TPU v6e"
    assert found["holders"].detail == "process 4242 (python train.py) holds /dev/vfio/0"
    assert "kill 4242" in found["holders"].fix
    assert found["check"].detail.startswith("not run")


def test_the_doctor_says_how_to_fix_a_setting_and_an_unsafe_cache(command, monkeypatch, tmp_path):
    tmp_path.chmod(0o777)
    monkeypatch.setenv("TORCH_TPU_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TORCH_TPU_FALLBACK", "never")
    status, output = command("doctor")
    assert status == 1
    assert f"chmod 700 {tmp_path}" in output
    assert "TORCH_TPU_FALLBACK must be warn or error" in output
