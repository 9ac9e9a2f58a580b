"""The cache on disk. Whatever is wrong with it costs a compile and nothing else."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

from tests.support import script_result

COMPUTE = """
    values = [(torch.ones([2] * rank).to("tpu") * 3).sum().item() for rank in (1, 2, 3)]
    assert values == [6, 12, 24]
    result = [torch.tpu.stats()["compiles"], torch.tpu.stats()["disk_hits"]]
"""
ALL_COMPILED, ALL_LOADED = [3, 0], [0, 3]


def compute(folder, before="", **settings):
    return script_result(before + COMPUTE, TORCH_TPU_CACHE_DIR=folder, **settings)


def test_it_is_on_by_default_private_and_keyed_by_flags(tmp_path):
    assert compute(None, XDG_CACHE_HOME=tmp_path) == ALL_COMPILED
    folder = tmp_path / "torch_tpu"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert [stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()] == [0o600] * 3
    assert compute(folder) == ALL_LOADED
    assert compute(folder, XLA_FLAGS="--xla_cpu_enable_fast_min_max=false") == ALL_COMPILED
    assert compute("", XDG_CACHE_HOME=tmp_path) == ALL_COMPILED


def test_damaged_entries_are_compiled_again_and_mended(tmp_path):
    compute(tmp_path)
    truncated, flipped, swapped = sorted(tmp_path.iterdir())
    swapped.write_bytes(flipped.read_bytes())
    truncated.write_bytes(truncated.read_bytes()[:-1])
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    assert compute(tmp_path) == ALL_COMPILED
    assert compute(tmp_path) == ALL_LOADED


def test_a_full_disk_leaves_no_partial_entry(tmp_path):
    limit_file_size = "    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compute(tmp_path, before=limit_file_size) == ALL_COMPILED
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_written_or_made(tmp_path):
    (tmp_path / "file").touch()
    assert compute(tmp_path / "file/cache") == ALL_COMPILED
    # Not even root can write here.
    assert compute("/proc/self") == ALL_COMPILED


def test_a_folder_that_others_can_write_to_is_not_trusted(tmp_path):
    compute(tmp_path)
    tmp_path.chmod(0o777)
    assert compute(tmp_path) == ALL_COMPILED


def test_the_least_recently_used_entries_make_room(tmp_path):
    oldest, newer, foreign = tmp_path / f"{'a' * 32}.xla", tmp_path / f"{'b' * 32}.xla", tmp_path / "notes.txt"
    for age, file in enumerate([newer, oldest, foreign], start=1):
        file.touch()
        os.truncate(file, 3 << 30)
        os.utime(file, (0, 1000 - age))
    compute(tmp_path)
    assert [file.exists() for file in (oldest, newer, foreign)] == [False, True, True]


def test_processes_share_a_folder(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        assert [sum(counts) for counts in pool.map(compute, [tmp_path] * 3)] == [3] * 3
    assert len(list(tmp_path.iterdir())) == 3
    assert compute(tmp_path) == ALL_LOADED
