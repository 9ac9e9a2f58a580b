"""The cache on disk. Whatever is wrong with it costs a compile and nothing else."""

import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import build_native, forked_result, run_script, script_result
from torch_tpu._startup import plugins

COMPUTE = """
    values = [(torch.ones([2] * rank).to("tpu") * 3).sum().item() for rank in (1, 2, 3)]
    assert values == [6, 12, 24]
    result = [torch.tpu.stats()["compiles"], torch.tpu.stats()["disk_hits"]]
"""
ALL_COMPILED, ALL_LOADED = [3, 0], [0, 3]


def compute(folder, before="", **settings):
    return forked_result(before + COMPUTE, TORCH_TPU_CACHE_DIR=folder, **settings)


@pytest.fixture(scope="module")
def default_folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Not forked, so that the writer of these entries shares no addresses with their readers.
    assert script_result(COMPUTE, TORCH_TPU_CACHE_DIR=None, XDG_CACHE_HOME=home) == ALL_COMPILED
    return home / "torch_tpu"


@pytest.fixture
def filled(default_folder, tmp_path):
    return shutil.copytree(default_folder, tmp_path / "cache")


def test_it_is_on_by_default_and_private(default_folder):
    assert stat.S_IMODE(default_folder.stat().st_mode) == 0o700
    assert [stat.S_IMODE(file.stat().st_mode) for file in default_folder.iterdir()] == [0o600] * 3
    assert compute(default_folder) == ALL_LOADED
    assert compute("", XDG_CACHE_HOME=default_folder.parent) == ALL_COMPILED


def test_a_read_only_cache_is_read_and_never_changed(filled, tmp_path):
    def state():
        return {file.name: file.stat().st_mtime_ns for file in [filled, *filled.iterdir()]}

    next(filled.iterdir()).unlink()
    before = state()
    done = run_script(COMPUTE + "    print(result)", TORCH_TPU_CACHE_DIR=filled, TORCH_TPU_CACHE_MODE="read-only")
    assert (done.stdout.strip(), state()) == ("[1, 2]", before)
    assert done.stderr.count("the read-only cache lacks a program") == 1
    assert compute(tmp_path / "missing", TORCH_TPU_CACHE_MODE="read-only") == ALL_COMPILED
    assert not (tmp_path / "missing").exists()


def test_other_flags_miss_even_in_a_file_of_the_same_name(filled, tmp_path):
    assert compute(filled, XLA_FLAGS="--xla_cpu_enable_fast_min_max=false") == ALL_COMPILED
    for value in ("true", "false"):
        (tmp_path / "flags").write_text(f"--xla_cpu_enable_fast_math={value}")
        assert compute(filled, XLA_FLAGS=tmp_path / "flags") == ALL_COMPILED


def test_another_plugin_and_another_version_of_it_miss(filled, tmp_path):
    plugin = build_native(tmp_path / "plugin.so", "-shared", "-fPIC", "tests/native/other_version.cpp")
    settings = {"TORCH_TPU_PLATFORM": plugin, "WRAPPED_PLUGIN": plugins.cpu_plugin()}
    counts = [compute(filled, PLUGIN_VERSION=version, **settings) for version in (1, 2, 1)]
    assert counts == [ALL_COMPILED, ALL_COMPILED, ALL_LOADED]


def test_another_processor_misses(filled, tmp_path):
    shim = build_native(tmp_path / "shim.so", "-shared", "-fPIC", "tests/native/other_processor.cpp")
    own, seen = Path("/proc/cpuinfo").read_text(), tmp_path / "cpuinfo"
    for info, expected in [
        (own.replace("MHz\t\t: ", "MHz\t\t: 1"), ALL_LOADED),
        (own.replace(" sse2 ", " "), ALL_COMPILED),
    ]:
        seen.write_text(info)
        assert script_result(COMPUTE, TORCH_TPU_CACHE_DIR=filled, LD_PRELOAD=shim, CPUINFO=seen) == expected


def test_entries_in_another_versions_format_miss(filled):
    for file in filled.iterdir():
        file.write_bytes(file.read_bytes().replace(b"torch_tpu executable 1 ", b"torch_tpu executable 2 ", 1))
    assert compute(filled) == ALL_COMPILED


def test_damaged_entries_are_compiled_again_and_mended(filled):
    truncated, flipped, swapped = sorted(filled.iterdir())
    swapped.write_bytes(flipped.read_bytes())
    truncated.write_bytes(truncated.read_bytes()[:-1])
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    assert compute(filled) == ALL_COMPILED
    assert compute(filled) == ALL_LOADED


def test_a_process_killed_in_mid_write_leaves_no_entry(tmp_path):
    die_at_byte_100 = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"""
    done = run_script(die_at_byte_100 + COMPUTE, check=False, TORCH_TPU_CACHE_DIR=tmp_path)
    assert done.returncode == -signal.SIGXFSZ
    assert [(file.stat().st_size, file.suffix == ".xla") for file in tmp_path.iterdir()] == [(100, False)]
    assert compute(tmp_path) == ALL_COMPILED


def test_a_full_disk_leaves_no_partial_entry(tmp_path):
    limit_file_size = "    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compute(tmp_path, before=limit_file_size) == ALL_COMPILED
    assert list(tmp_path.iterdir()) == []


def test_a_read_only_folder_still_gives_what_it_has(filled):
    # Permissions bind root only once it has given up its capabilities.
    as_any_user = """
    import ctypes
    assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0"""
    next(filled.iterdir()).unlink()
    filled.chmod(0o500)
    assert compute(filled, before=as_any_user) == [1, 2]
    assert len(list(filled.iterdir())) == 2


def assert_refused(folder, reason):
    done = run_script(f"{COMPUTE}    assert result == {ALL_COMPILED}", TORCH_TPU_CACHE_DIR=folder)
    (line,) = [line for line in done.stderr.splitlines() if "the disk cache is off" in line]
    assert reason in line
    assert str(folder) in line


def test_a_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    assert_refused(tmp_path / "file/cache", "cannot be made")


@pytest.mark.parametrize("mode", [0o707, pytest.param(0o770, marks=pytest.mark.slow)], ids=oct)
def test_a_folder_that_others_can_write_to_is_refused_with_the_reason(filled, mode):
    filled.chmod(mode)
    assert_refused(filled, "it holds machine code, and other users can write to")


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_refused(filled):
    os.chown(filled, 12345, -1)
    assert_refused(filled, "other users can write to")


def test_the_least_recently_used_entries_make_room(tmp_path):
    oldest, newer, foreign = tmp_path / f"{'a' * 32}.xla", tmp_path / f"{'b' * 32}.xla", tmp_path / "notes.txt"
    for age, file in enumerate([newer, oldest, foreign], start=1):
        file.touch()
        os.truncate(file, 3 << 30)
        os.utime(file, (0, 1000 - age))
    compute(tmp_path)
    assert [file.exists() for file in (oldest, newer, foreign)] == [False, True, True]


@pytest.mark.parametrize("processes", [2, pytest.param(8, marks=pytest.mark.slow)])
def test_processes_share_a_folder(tmp_path_factory, tmp_path, processes):
    ready = tmp_path_factory.mktemp("ready")
    start_together = f"""
    import os, time
    torch.tpu.init()
    os.mkdir(f"{ready}/{{os.getpid()}}")
    while len(os.listdir("{ready}")) < {processes}:
        time.sleep(0.005)"""
    with ThreadPoolExecutor(processes) as pool:
        counts = list(pool.map(compute, [tmp_path] * processes, [start_together] * processes))
    assert list(map(sum, counts)) == [3] * processes
    assert len(list(tmp_path.iterdir())) == 3
    assert compute(tmp_path) == ALL_LOADED
