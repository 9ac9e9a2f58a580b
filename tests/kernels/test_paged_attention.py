"""The paged kernel, in its interpreted form and as exported, and continuous batching through it."""

import functools
import itertools
import random
import sys

import pytest
import torch
import torch.nn.functional as F

from tests.models import tiny_llama
from tests.support import count, text_of
from torch_tpu import _C
from torch_tpu.kernels import exporting, jax_ops, paged_attention
from torch_tpu.kernels.paged_attention import Layout, Requests

SMALL = Layout(torch.float32, heads=4, key_heads=2, width=64, page_size=16, scale=0.125)
TPU = torch.device("tpu", 0)


@pytest.fixture
def interpreted(monkeypatch):
    # The runtime reads the setting as it starts, and must keep its own for the other tests.
    torch.tpu.init()
    monkeypatch.setenv("TORCH_TPU_KERNELS", "interpret")


@pytest.fixture
def untried(interpreted, monkeypatch):
    for name in ("_verdict", "_op"):
        monkeypatch.setattr(paged_attention, name, functools.cache(getattr(paged_attention, name).__wrapped__))


def step(layout, lengths, queries=80, keys=256, requests=8):
    """Returns the kernel's arguments and each request's rows. The cache has NaN wherever no request has a token."""
    size, shift = layout.page_size, 2 * layout.page_size
    cache, free = torch.full((64 * size, layout.key_heads * layout.width), torch.nan), torch.randperm(30).tolist()
    rows = []
    for _, length in lengths:
        pages = torch.tensor([free.pop() for _ in range(0, length, size)])
        rows.append((2 * size * pages[:, None] + torch.arange(size)).flatten()[:length])
        cache[rows[-1] + shift], cache[rows[-1] + shift + size] = torch.randn(2, length, cache.size(1))
    padded = [*lengths, *[(0, 0)] * (requests - len(lengths))]
    starts = [torch.tensor([0, *itertools.accumulate(each)]) for each in zip(*padded, strict=True)]
    key_rows = F.pad(torch.cat(rows), (0, keys - sum(map(len, rows))))
    query = torch.randn(queries, layout.heads, layout.width)
    return query.to(layout.dtype), cache.to(layout.dtype), Requests(*starts, key_rows), shift, rows


@pytest.mark.parametrize(
    ("layout", "tolerance"),
    [
        (SMALL._replace(heads=6, scale=0.3), 1e-5),
        (Layout(torch.bfloat16, heads=20, key_heads=5, width=256, page_size=32, scale=0.0625), 2e-2),
    ],
    ids=["float32", "bfloat16 in several blocks of heads"],
)
def test_the_kernel_matches_the_cpu_for_any_mix_and_keeps_a_nan_to_its_request(interpreted, layout, tolerance):
    chance = random.Random(0)
    mixes = [[(1, 1)], [(80, 80)], [(48, 64), (16, 16), (1, 33)], [(1, 17)] * 8, [(32, 32), (48, 224)]]
    for _ in range(20):
        counts = [chance.choice([1, 1, 7, 16]) for _ in range(chance.randint(1, 5))]
        mixes.append([(n, n + chance.randrange(35)) for n in counts])
    for lengths in mixes:
        query, cache, requests, shift, rows = step(layout, lengths)
        if len(lengths) > 2:
            cache[rows[1][0] + shift + layout.page_size] = torch.nan
        expected = torch.zeros(query.shape)
        for begin, (n, length), own in zip(requests.query_starts, lengths, rows, strict=False):
            pair = (cache[own + shift + x].unflatten(1, (-1, layout.width)) for x in (0, layout.page_size))
            inputs = (x.float().transpose(0, 1) for x in (query[begin : begin + n], *pair))
            mask = torch.ones(n, length, dtype=torch.bool).tril(length - n)
            output = F.scaled_dot_product_attention(*inputs, mask, scale=layout.scale, enable_gqa=True)
            expected[begin : begin + n] = output.transpose(0, 1)
        on_device = Requests(*(x.to("tpu") for x in requests))
        found = paged_attention.attend(layout, query.to("tpu"), cache.to("tpu"), on_device, shift).cpu()
        torch.testing.assert_close(found.float(), expected, rtol=0, atol=tolerance, equal_nan=True)


def answers(model, lengths, **options):
    from transformers import ContinuousBatchingConfig, GenerationConfig

    chance = random.Random(0)
    prompts = [[chance.randrange(3, 64) for _ in range(length)] for length in lengths]
    results = model.generate_batch(
        prompts,
        generation_config=GenerationConfig(max_new_tokens=5, do_sample=False, eos_token_id=-1, pad_token_id=0),
        continuous_batching_config=ContinuousBatchingConfig(
            num_blocks=17, page_size=16, max_batch_tokens=8, max_requests_per_batch=4, **options
        ),
        progress_bar=False,
        warmup=False,
    )
    tokens = [each.generated_tokens for each in results.values()]
    assert list(map(len, tokens)) == [5] * len(lengths)
    return tokens


def test_generate_batch_reads_pages_in_place_with_one_program_for_a_size(interpreted, monkeypatch):
    model, mixes = tiny_llama(layers=2, head_dim=64).eval(), [(3, 45, 14), (30, 2, 2, 9, 17, 33)]
    expected = [answers(model, mix) for mix in mixes]
    assert answers(model.to("tpu"), mixes[0]) == expected[0]

    programs = []
    model.register_forward_hook(lambda *_: programs.append(_C.pending_program(0)))
    torch.tpu.reset_stats()
    assert answers(model, mixes[1]) == expected[1]
    assert count("compiles") + count("disk_hits") == 0
    # These are 17 blocks and two spare ones, each with a page of keys and a page of values for two layers.
    cache = f"tensor<{19 * 16 * 2 * 2}x128xf32>"
    steps = [text.partition("func.func private")[0] for text in programs if cache in text]
    assert count("donations") >= len(steps) > 10
    for text in steps:
        users = [line for line in text.splitlines() if cache in line and "func.func" not in line]
        assert [("#stablehlo.scatter" in x, "func.call" in x) for x in users if "func.return" not in x] == [
            (True, False),
            (True, False),
            (False, True),
        ] * 2
    # No step uploads its mask of 8 queries and 256 keys.
    assert count("bytes_to_device") < len(steps) * 8 * 256 * 4


def with_halved_values(model):
    """Like a model that splits or repeats what its cache returns."""
    attention = model.model.layers[0].self_attn

    class Halving:
        def __init__(self, cache):
            self.cache = cache

        def update(self, *args, **kwargs):
            keys, values = self.cache.update(*args, **kwargs)
            return keys, values / 2

    attention.register_forward_pre_hook(lambda _, a, k: (a, k | {"cache": Halving(k["cache"])}), with_kwargs=True)
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tiny_llama(head_dim=64, sliding_window=16), "sliding window"),
        (lambda: with_halved_values(tiny_llama(head_dim=64)), "changes its keys, values or mask"),
    ],
    ids=["a window", "changed values"],
)
def test_a_model_that_is_not_covered_gathers_and_warns(interpreted, make, reason):
    model = make().eval()
    expected = answers(model, (3, 20))
    with pytest.warns(UserWarning, match=f"paged kernel is not used, because .*{reason}"):
        assert answers(model.to("tpu"), (3, 20)) == expected


@pytest.mark.parametrize(
    ("setting", "platform", "is_wanted"),
    [("", "cpu", False), ("1", "cuda", False), ("", "tpu", True), ("0", "tpu", False), ("interpret", "cpu", True)],
)
def test_the_setting_and_the_platform_choose(interpreted, monkeypatch, setting, platform, is_wanted):
    monkeypatch.setenv("TORCH_TPU_KERNELS", setting)
    monkeypatch.setattr(_C, "platform_name", lambda: platform)
    assert paged_attention.is_wanted() == is_wanted


def test_each_limit_is_named(monkeypatch):
    for change, reason in [
        ({"width": 80}, "width is 80"),
        ({"dtype": torch.half}, "float16"),
        ({"page_size": 8}, "16"),
    ]:
        assert reason in paged_attention.obstacle(SMALL._replace(**change), 100, TPU)
    assert "32,768 pages" in paged_attention.obstacle(SMALL, 40_000, TPU)
    monkeypatch.setattr(_C, "mesh", lambda: (["model"], [2], [0, 1]))
    assert "mesh" in paged_attention.obstacle(SMALL, 100, TPU)


def test_a_kernel_that_reads_another_layers_pages_fails_its_one_trial(untried, monkeypatch):
    attend = paged_attention.attend
    monkeypatch.setattr(paged_attention, "attend", lambda *arguments: attend(*arguments[:-1], 0))
    assert "differs from the plain lowering" in paged_attention.obstacle(SMALL, 100, TPU)
    torch.tpu.reset_stats()
    assert "differs from the plain lowering" in paged_attention.obstacle(SMALL, 100, TPU)
    assert count("launches") == 0


def test_a_kernel_that_does_not_compile_fails_its_trial_and_spares_pending_ops(untried, monkeypatch):
    # The CPU plugin has no Mosaic, so it refuses the TPU's form.
    monkeypatch.setenv("TORCH_TPU_KERNELS", "1")
    monkeypatch.setattr(jax_ops, "_present_chip", lambda _: "TPU v5 lite")
    pending = torch.arange(3).to("tpu") * 2
    assert "tpu_custom_call" in paged_attention.obstacle(SMALL, 100, TPU)
    assert (pending + 1).tolist() == [1, 3, 5]


def test_without_jax_the_trial_says_what_to_install(untried, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.setattr(exporting, "import_jax", exporting.import_jax.__wrapped__)
    assert "Install the `jax` extra" in paged_attention.obstacle(SMALL, 100, TPU)


@pytest.mark.parametrize("generation", ["v5e", "v5p", "v6e", "7x"])
def test_the_tpu_form_exports_and_takes_the_cache_as_it_is(generation):
    layouts = [Layout(torch.bfloat16, 32, 8, 128, 256, 0.1), Layout(torch.float32, 14, 2, 64, 256, 0.1)]
    for layout, queries in zip(layouts, (512, 8), strict=True):

        def program(query, cache, *requests, layout=layout):
            return [paged_attention.attend(layout, query, cache, Requests(*requests), 512)]

        shapes = [(queries, layout.heads, layout.width), (51200, layout.key_heads * layout.width), 9, 9, 4096]
        dtypes = [layout.dtype, layout.dtype, torch.int32, torch.int32, torch.int64]
        examples = [torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in zip(shapes, dtypes, strict=True)]
        text = text_of(program, *examples, target=generation)
        from jax.extend.mlir import ir
        from jax.interpreters import mlir

        assert ir.Module.parse(text, mlir.make_ir_context()).operation.verify()
        users = [line for line in text.splitlines() if "tensor<51200x" in line and "func." not in line]
        assert ["@tpu_custom_call" in line for line in users] == [True]
