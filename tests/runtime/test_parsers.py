"""Whatever a parser of ours is given, it gives the right value or refuses. FUZZ_EXAMPLES draws more, and anew."""

import contextlib
import ctypes
import math
import os
import re
import struct
from unittest import mock

import pytest
from google.protobuf.message import DecodeError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import build_native, forked_result
from torch_tpu.costs import hlo
from torch_tpu.distributed.placement import Process, libtpu_settings
from torch_tpu.slices import GENERATIONS, Slice

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)),
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def damaged(draw, whole, pieces):
    """Text or bytes that are nearly right, and so get past a parser's first check."""
    text = draw(whole)
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(pieces) + text[at + draw(st.sampled_from([0, 1, 1, 8, len(text)])) :]
    return text


def near(*texts):
    pieces = st.text("0123456789x:-,. \r²", max_size=3) | st.text(st.characters(codec="utf-8", min_codepoint=1))
    return damaged(st.sampled_from(texts), pieces)


class Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """Calls a function of tests/native/parsers.cpp, built with the C++ library's bounds checks."""
    sources = [
        "tests/native/parsers.cpp",
        "csrc/compile/disk_cache.cpp",
        "csrc/base/hash.cpp",
        "csrc/base/settings.cpp",
        "csrc/base/text.cpp",
    ]
    flags = ["-shared", "-fPIC", "-D_GLIBCXX_ASSERTIONS", "-fvisibility=hidden", "-ffunction-sections"]
    file = tmp_path_factory.mktemp("native") / "parsers.so"
    library = ctypes.CDLL(
        build_native(file, *flags, "-Wl,--gc-sections", *sources, "csrc/bucketing/symbolic_shapes.cpp")
    )

    def call(name, *arguments):
        function = getattr(library, name)
        function.restype = Bytes
        result = function(*(ctypes.c_uint64(item) if isinstance(item, int) else item for item in arguments))
        return ctypes.string_at(result.data, result.size) if result.data else None

    return call


@fuzz
@given(payload=st.binary(max_size=100), data=st.data())
def test_a_cache_entry_gives_its_payload_or_nothing(native, tmp_path, payload, data):
    native("store_entry", bytes(tmp_path), 1, 2, payload, len(payload))
    (file,) = tmp_path.iterdir()
    written = file.read_bytes()
    found = data.draw(damaged(st.just(written), st.binary(max_size=9)))
    file.write_bytes(found)
    assert native("load_entry", bytes(tmp_path), 1, 2) == (payload if found == written else None)


def test_every_flipped_bit_and_every_truncation_of_an_entry_is_a_miss(native, tmp_path):
    native("store_entry", bytes(tmp_path), 1, 2, b"machine code\0\0", 14)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    assert native("load_entry", bytes(tmp_path), 1, 2) == b"machine code\0\0"
    flipped = [(int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole))]
    for found in [*flipped, *(whole[:size] for size in range(len(whole))), whole + b"\0"]:
        file.write_bytes(found)
        assert native("load_entry", bytes(tmp_path), 1, 2) is None


@pytest.mark.parametrize("kind", ["pipe", "folder", "link", "writable by others"])
def test_an_entry_must_be_a_private_plain_file(native, tmp_path, kind):
    native("store_entry", bytes(tmp_path), 1, 2, b"code", 4)
    (file,) = tmp_path.iterdir()
    moved = file.rename(tmp_path / "moved")
    replacements = {
        "pipe": lambda: os.mkfifo(file),
        "folder": file.mkdir,
        "link": lambda: file.symlink_to(moved),
        "writable by others": lambda: moved.rename(file).chmod(0o666),
    }
    replacements[kind]()
    assert native("load_entry", bytes(tmp_path), 1, 2) is None


def test_a_whole_entry_that_the_plugin_cannot_load_is_compiled_again(native, tmp_path):
    script = """
        sums = [torch.ones([2] * rank).to("tpu").sum().item() for rank in range(1, 5)]
        result = [sums, torch.tpu.stats()["compiles"]]
    """
    assert forked_result(script, TORCH_TPU_CACHE_DIR=tmp_path) == [[2, 4, 8, 16], 4]
    changes = [lambda code: b"", lambda code: b"another format", lambda code: code[:-99], lambda code: code[::-1]]
    for file, change in zip(sorted(tmp_path.iterdir()), changes, strict=True):
        key = struct.unpack("<QQ", bytes.fromhex(file.stem))[::-1]
        payload = change(native("load_entry", bytes(tmp_path), *key))
        native("store_entry", bytes(tmp_path), *key, payload, len(payload))
    assert forked_result(script, TORCH_TPU_CACHE_DIR=tmp_path) == [[2, 4, 8, 16], 4]


@fuzz
@given(count=st.integers(0, 4), words=st.lists(st.integers(-2, 3) | st.integers(-(2**31), 2**31 - 1)), rest=st.binary())
def test_stored_notes_on_sizes_give_forms_whose_symbols_are_in_range(native, count, words, rest):
    stored, form = struct.pack(f"{len(words)}i", *words) + rest, struct.Struct(f"={count}q{count}i")
    written = native("rewrite_shapes", stored, len(stored), count)
    assert len(written) == (len(stored) // form.size * form.size if count else 0)
    for at in range(0, len(written), form.size or 1):
        before, after = form.unpack_from(stored, at), form.unpack_from(written, at)
        in_order = list(dict.fromkeys([0, *before[count:]]))
        assert list(after[count:]) == [in_order.index(symbol) for symbol in before[count:]]
        assert after[:count] == tuple(0 if before[count + i] else before[i] for i in range(count))


VALUES = {
    "TORCH_TPU_DEVICE_COUNT": {str(count): count for count in range(1, 65)},
    "TORCH_TPU_BUCKETING": {"1": 0, "0": 1, "always": 2},
    "TORCH_TPU_CACHE_MODE": {"read-write": 0, "read-only": 1, "warm": 2},
    "TORCH_TPU_PARTITIONING": {"1": 0, "0": 1, "always": 2},
    "TORCH_TPU_FALLBACK": {"warn": 0, "error": 1},
    "TORCH_TPU_LAUNCH_BLOCKING": {"0": 0, "1": 1},
    "TORCH_TPU_DEBUG": {"0": 0, "1": 1},
}


@fuzz
@given(name=st.sampled_from(list(VALUES)), path=near("", "/", "../a"), data=st.data())
def test_a_setting_is_understood_or_named(native, name, path, data):
    value = data.draw(near(*VALUES[name], "65", "-1", str(2**32 + 1)))
    paths = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TORCH_TPU_DUMP", "TORCH_TPU_PLATFORM"], path)
    with mock.patch.dict(os.environ, {name: value, **paths}, clear=True):
        *numbers, problem = native("read_settings").decode().split(" ", len(VALUES))
    meant = re.sub("^0+(?=[0-9])", "", value) if name == "TORCH_TPU_DEVICE_COUNT" else value
    assert list(map(int, numbers)) == [VALUES[name].get(meant, 0) if other == name else 0 for other in VALUES]
    if not value or meant in VALUES[name]:
        assert not problem
    else:
        assert problem.startswith(f"{name} must be")
        assert problem.endswith(f'"{value}"')


@fuzz
@given(name=near("v4-8", "v5p-128", "v5litepod-16", "v6e-1", "tpu7x-64", "v5p:4x4x12", "v6e:2x4", "7x:2x2x1"))
def test_a_slices_name_gives_a_slice_of_that_size_or_says_what_is_wrong(name):
    try:
        parsed = Slice.parse(name)
    except ValueError as error:
        assert re.match(r"unknown slice|\w+ has no (usual )?slice", str(error))
        return
    generation, chips = GENERATIONS[parsed.generation], math.prod(parsed.shape)
    numbers = list(map(int, re.split("[-:]", name.lower())[1].split("x")))
    assert math.prod(numbers) == chips * (generation.units_per_chip if "-" in name else 1)
    assert 1 <= chips <= math.prod(generation.largest)
    assert Slice.parse(str(parsed)) == parsed


@fuzz
@given(
    environment=st.fixed_dictionaries({"TPU_HOST_BOUNDS": near("1,2,1"), "TPU_CHIPS_PER_HOST_BOUNDS": near("2,2,1")})
    | st.fixed_dictionaries({"TPU_TOPOLOGY": near("2x4", "2x2x2")}, optional={"TPU_VISIBLE_CHIPS": near("0,1,2,3")})
)
def test_a_hosts_variables_give_a_layout_with_a_place_for_each_rank_or_say_what_is_wrong(environment):
    processes = [Process(host, port) for host in "ab" for port in range(4)]
    try:
        bounds = libtpu_settings("v5p", 4, processes, 5, environment)["TPU_PROCESS_BOUNDS"]
    except ValueError as error:
        assert re.search("slice|TPU_|one rank for each visible chip", str(error))
        return
    assert re.fullmatch("[1248],[1248],[1248]", bounds)
    assert math.prod(map(int, bounds.split(","))) == len(processes)


def field(number, value):
    def varint(n):
        return bytes([n]) if n < 0x80 else bytes([n & 0x7F | 0x80]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value % 2**64)
    return varint(number << 3 | 2) + varint(len(value)) + value


@fuzz
@given(value=st.integers(-(2**63), 2**63 - 1), data=st.data())
def test_a_compiled_module_is_read_or_refused(value, data):
    def module(damage):
        constant = field(2, b"constant") + field(35, 7) + field(8, damage(field(5, field(0, value)[1:])))
        computation = field(2, damage(constant)) + field(5, 3) + field(6, 7)
        return damage(field(1, field(3, damage(computation)) + field(6, 3)))

    read = hlo.parse(module(lambda whole: whole))
    (constant,) = read.computations[read.entry].instructions.values()
    assert (constant.id, *constant.proto.literal.s64s) == (7, value)
    # The second is a field whose length leads back to its own start.
    pieces = st.binary(max_size=3) | st.just(b"\x0a" + field(0, -11)[1:])
    with contextlib.suppress(DecodeError):
        hlo.parse(module(lambda whole: data.draw(damaged(st.just(whole), pieces))))
