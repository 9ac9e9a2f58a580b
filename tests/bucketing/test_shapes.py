"""Sizes that change stop compiling, and give the CPU's values."""

import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from examples.mingpt import GPT
from tests.models import convnet, tiny_llama
from tests.support import assert_matches_cpu, bucketing, count, forked_result


def follow_cpu(make_step, sizes, **tolerances):
    """Compares `make_step(device)(size)` on both devices, and returns the compiles of each call."""
    steps = {}
    for device in ("tpu", "cpu"):
        torch.manual_seed(0)
        steps[device] = make_step(device)
    compiles = []
    for size in sizes:
        before = count("compiles")
        assert_matches_cpu(lambda device, size=size: steps[device](size), **tolerances)
        compiles.append(count("compiles") - before)
    assert count("unbucketed") == {}
    return compiles


def training(model, make_batch, device, wrap=lambda model: model):
    forward = wrap(model.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(size):
        inputs, labels = (tensor.to(device) for tensor in make_batch(size))
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        return loss.detach().cpu(), [tensor.cpu() for tensor in model.state_dict().values()]

    return step


def language_training(device, wrap=lambda model: model):
    def make_batch(shape):
        labels = torch.randint(50, shape)
        return torch.randint(50, shape), labels.masked_fill(labels < 9, -100)

    return training(GPT(50, 200, 16, 1, heads=2), make_batch, device, wrap if device == "tpu" else lambda model: model)


@pytest.mark.parametrize("wrap", [lambda model: model, torch.compile], ids=["eager", "compiled"])
def test_training_on_new_lengths_compiles_once_for_each_bucket(wrap):
    lengths = [21, 34, 45, 9, 127, 128, 64, 3, 131, 192, 150]
    compiles = follow_cpu(lambda device: language_training(device, wrap), [(3, n) for n in lengths])
    assert compiles[3:] == [0, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_mixed_precision_training_on_new_lengths(dtype):
    autocast = torch.autocast("tpu", dtype)

    def train():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(12, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 10))
        step = training(model, lambda n: (torch.randn(3, n, 12), torch.randint(10, (3, n))), "tpu", autocast)
        return [step(length) for length in (20, 27, 23)]

    bucketed = train()
    assert count("bucketed_launches") > 0
    assert count("unbucketed") == {}
    with bucketing("0"):
        torch.testing.assert_close(bucketed, train(), rtol=0, atol=torch.finfo(dtype).eps)


@pytest.mark.parametrize("batch", [(), (2,)], ids=["mm", "bmm"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_every_operand_order_of_a_product_and_its_gradients(dtype, batch):
    def factor(device, rows, columns, transposed):
        # Small whole numbers, so that every sum is exact.
        stored = torch.randint(-2, 3, (*batch, columns, rows) if transposed else (*batch, rows, columns))
        leaf = stored.to(device, dtype).requires_grad_()
        return leaf, leaf.mT if transposed else leaf

    def make_step(device):
        def step(size):
            results = []
            for changing, *transposed in itertools.product(range(3), *[[False, True]] * 2):
                m, k, n = (size if axis == changing else 12 + axis for axis in range(3))
                (first, a), (second, b) = factor(device, m, k, transposed[0]), factor(device, k, n, transposed[1])
                weights = torch.randint(-2, 3, (*batch, m, n)).to(device, dtype)
                results += [(product := a @ b).detach(), *torch.autograd.grad(product, (first, second), weights)]
            return [result.cpu() for result in results]

        return step

    assert follow_cpu(make_step, [20, 27, 23], rtol=0, atol=0)[2] == 0


def test_batch_size_and_length_change_at_once():
    shapes = [(3, 21), (5, 34), (7, 12), (4, 30), (6, 6), (2, 17), (8, 2)]
    assert sum(follow_cpu(language_training, shapes)[3:]) == 0


def test_batch_norm_counts_only_the_true_rows_of_a_last_batch():
    def make_step(device):
        return training(convnet()[0], lambda n: (torch.randn(n, 3, 8, 8), torch.randint(10, (n,))), device)

    assert sum(follow_cpu(make_step, [20, 20, 13, 20, 7, 11, 2], rtol=1e-3, atol=1e-4)[3:]) == 0


def test_images_of_changing_size():
    def make_step(device):
        return training(convnet()[0], lambda size: (torch.randn(4, 3, *size), torch.randint(10, (4,))), device)

    sizes = [(20, 24), (28, 17), (19, 29), (30, 22), (21, 26), (24, 24), (31, 18)]
    assert sum(follow_cpu(make_step, sizes, rtol=1e-3, atol=1e-4)[4:]) == 0


def masked_mean(device):
    def step(share):
        x = torch.rand(10, 10).to(device).requires_grad_()
        kept = x[x < share]
        (kept.softmax(0) * kept).mean().backward()
        return kept.detach().cpu(), x.grad.cpu(), (x < share).nonzero().cpu()

    return step


def experts(device):
    layers = nn.ModuleList(nn.Linear(6, 6) for _ in range(3)).to(device)

    def step(share):
        x = torch.randn(90, 6).to(device)
        choice = torch.multinomial(torch.tensor([share, 0.5, 1 - share]), 90, replacement=True).to(device)
        layers.zero_grad()
        mixed = torch.zeros_like(x)
        for number, layer in enumerate(layers):
            (rows,) = torch.where(choice == number)
            mixed.index_add_(0, rows, layer(x[rows]).relu())
        mixed.square().mean().backward()
        return mixed.detach().cpu(), [parameter.grad.cpu() for parameter in layers.parameters()]

    return step


def bags(device):
    tables = nn.ModuleList(nn.EmbeddingBag(30, 4, mode=mode) for mode in ("sum", "mean", "max")).to(device)

    def step(share):
        ids = torch.randint(30, (int(share * 100),))
        offsets = torch.randint(len(ids), (int(share * 40),)).sort().values
        offsets[0] = 0
        tables.zero_grad()
        pooled = sum(table(ids.to(device), offsets.to(device)) for table in tables)
        pooled.square().sum().backward()
        return pooled.detach().cpu(), [table.weight.grad.cpu() for table in tables]

    return step


@pytest.mark.parametrize("make_step", [masked_mean, experts, bags])
def test_sizes_that_come_from_data(make_step):
    shares = [0.3, 0.5, 0.7, 0.4, 0.25, 0.62, 0.77, 0.35, 0.56]
    assert sum(follow_cpu(make_step, shares, rtol=1e-4, atol=1e-4)[4:]) == 0


@pytest.mark.parametrize("reads_each_size", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_experts_do_not_compile_each_combination_of_their_buckets(reads_each_size):
    def make_step(device):
        layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(5)).to(device)

        def step(sizes):
            x = torch.randn(sum(sizes), 4).to(device)
            choice = torch.arange(5).repeat_interleave(torch.tensor(sizes)).to(device)
            parts = (x[choice == number] for number in range(5)) if reads_each_size else x.split(sizes)
            layers.zero_grad()
            loss = sum(layer(part).tanh().square().mean() for layer, part in zip(layers, parts, strict=True))
            loss.backward()
            return loss.detach().cpu(), [parameter.grad.cpu() for parameter in layers.parameters()]

        return step

    # Each expert meets both of its buckets early, and most combinations come later.
    large = [[0, 1], [2, 3], [4, 0], [1, 2], [3, 4], [0, 1], [2, 3], [0, 2], [0, 3], [1, 3], [1, 4], [2, 4]]
    counts = [[(140 if n in pair else 50) + (n + 1) * (i + 2) % 23 for n in range(5)] for i, pair in enumerate(large)]
    assert sum(follow_cpu(make_step, counts)[8:]) == 0


def test_a_flat_axis_meets_one_that_merges_two_without_compiling():
    def make_step(device):
        def step(length):
            flat = torch.randn(3 * length).to(device).cos()
            flat.cpu()
            return (flat.view(3, length) * torch.randn(3, length).to(device)).sum(1).cpu()

        return step

    assert sum(follow_cpu(make_step, [5, 8, 11, 20, 7])[2:]) == 0
    assert count("repaddings") > 8


@pytest.mark.parametrize("implementation", [pytest.param("eager", marks=pytest.mark.slow), "grouped_mm"])
def test_a_mixture_of_experts_from_transformers(implementation):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.MixtralConfig(vocab_size=50, num_hidden_layers=1, num_local_experts=3, **sizes)

    def make_step(device):
        model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation=implementation)
        return training(
            model,
            lambda length: torch.randint(50, (2, 2, length)),
            device,
            lambda model: lambda ids: model(ids).logits,
        )

    assert sum(follow_cpu(make_step, [14, 22, 31, 18, 27, 12, 25])[4:]) == 0


def test_long_attention_goes_on_in_blocks():
    def make_step(device):
        def step(length):
            x = torch.randn(1, 1, length, 4).to(device).requires_grad_()
            F.scaled_dot_product_attention(x, x, x, is_causal=True).square().sum().backward()
            return x.grad.cpu()

        return step

    assert follow_cpu(make_step, [2100, 2300, 2500], rtol=1e-3, atol=1e-3)[2] == 0


@pytest.mark.parametrize("family", [pytest.param("GPT2", marks=pytest.mark.slow), "Llama"])
def test_generate_stops_compiling(family):
    import transformers

    sizes = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    extra = {"num_key_value_heads": 2, "intermediate_size": 48} if family == "Llama" else {}
    config = getattr(transformers, f"{family}Config")(**sizes, **extra, initializer_range=0.5, eos_token_id=1)
    models = {"cpu": transformers.AutoModelForCausalLM.from_config(config).eval()}
    models["tpu"] = copy.deepcopy(models["cpu"]).to("tpu")

    def make_step(device):
        def step(size):
            prompt, new = size
            ids = torch.randint(2, 300, (2, prompt))
            mask = (torch.arange(prompt) >= torch.tensor([[3], [0]])).long()
            lengths = {"min_new_tokens": new, "max_new_tokens": new}
            return models[device].generate(ids.to(device), attention_mask=mask.to(device), pad_token_id=0, **lengths)

        return step

    compiles = follow_cpu(make_step, [(11, 200), (23, 8), (17, 8), (60, 8), (100, 60)])
    assert compiles[0] <= 25
    assert compiles[2:] == [0, 0, 0]


def test_requests_in_known_buckets_compile_nothing_and_grow_their_cache_in_place():
    models = {device: tiny_llama().eval().to(device) for device in ("cpu", "tpu")}

    def make_step(device):
        def step(shape):
            ids = torch.randint(3, 64, shape).to(device)
            lengths = {"min_new_tokens": 20, "max_new_tokens": 20}
            return models[device].generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **lengths)

        return step

    assert sum(follow_cpu(make_step, [(7, 47), (5, 25)])) <= 11
    torch.tpu.reset_stats()
    assert follow_cpu(make_step, [(2, 100), (8, 9), (4, 32), (3, 64)]) == [0] * 4
    assert count("launches") <= 4 * 22
    assert count("donations") >= 4 * 19 * 2


def test_a_cache_that_is_still_held_survives_its_growth():
    def program(device):
        history = [[torch.randn(2, 5, 4).to(device), torch.randn(2, 5, 4).to(device)]]
        for step in range(8):
            history.append([torch.cat([x, torch.randn(2, 1, 4).to(device)], 1) for x in history[-1]])
            if step % 3:
                del history[-2]
            torch.tpu.synchronize()
        return history

    assert_matches_cpu(program)
    assert count("donations") > 0


def test_a_new_program_is_bucketed_at_once_on_an_axis_that_keeps_changing():
    def compiles(op, sizes):
        return follow_cpu(lambda device: lambda size: op(torch.rand(size, 3).to(device)), sizes)

    compiles(lambda x: x.cosh().amax(0), [11, 12, 13, 14])
    assert compiles(lambda x: x.sinh().amin(0), [15, 16, 17])[1:] == [0, 0]


def test_a_size_that_stays_for_50_launches_gets_its_static_program():
    def launch(size):
        assert torch.ones(size).to("tpu").cumsum(0).neg().amin().item() == -size

    launch(5)
    torch.tpu.reset_stats()
    for _ in range(60):
        launch(9)
    assert (count("launches"), count("bucketed_launches"), count("compiles")) == (60, 50, 2)
    launch(11)
    assert (count("bucketed_launches"), count("compiles")) == (51, 2)


def test_reading_each_gradient_of_a_fixed_model_pads_nothing():
    model = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 7), nn.Linear(7, 2)).to("tpu")
    model(torch.ones(4, 3).to("tpu")).sum().backward()
    torch.tpu.synchronize()
    assert all(parameter.grad.norm().item() > 0 for parameter in model.parameters())
    assert (count("repaddings"), count("bucketed_launches")) == (0, 0)


@pytest.mark.parametrize("size", [129, 192, 193, 257, 385, 1025, 100_000])
def test_a_bucket_above_128_is_at_most_half_again_the_size(size):
    for length in (5, size):
        x = torch.zeros(length, dtype=torch.int8).to("tpu")
        torch.tpu.reset_stats()
        assert (x + 3).bitwise_not().cpu().tolist() == [-4] * length
    assert count("bucketed_launches") == 1
    assert size <= count("bytes_to_host") <= 1.5 * size
    assert count("bytes_to_host") % 64 == 0


def test_a_seed_gives_the_same_numbers_in_a_bucket():
    def draw(rows, columns):
        torch.manual_seed(7)
        x = torch.ones(rows, columns, device="tpu")
        drawn = F.dropout(x), torch.randn_like(x), torch.randperm(rows, device="tpu"), x.multinomial(2)
        return [tensor.cpu() for tensor in drawn]

    draw(4, 6)
    padded = draw(7, 11)
    assert count("bucketed_launches") == 1
    with bucketing("0"):
        torch.testing.assert_close(padded, draw(7, 11), rtol=0, atol=0)


def test_padding_neither_raises_nor_hides_an_error():
    table = torch.arange(20).to("tpu")
    for size in (4, 7, 9):
        assert (table[:size][torch.arange(size).to("tpu")] // torch.ones(size).long().to("tpu")).max() == size - 1
    assert count("bucketed_launches") > 0
    with pytest.raises(IndexError):
        (table[:6][torch.arange(1, 7).to("tpu")] // torch.ones(6).long().to("tpu")).max().item()


def test_what_cannot_be_bucketed_is_counted_with_its_reason():
    for size in (6, 10, 14):
        assert_matches_cpu(lambda device, size=size: torch.fft.rfft(torch.randn(size).to(device)))
    assert count("unbucketed") == {"_fft_r2c: the length of a Fourier transform changes": 2}


def test_only_the_part_that_cannot_be_bucketed_compiles_again(tmp_path):
    code = """
        def run(x):
            for _ in range(30):
                x = x.sin() + 1
            x = torch.fft.ifft(torch.fft.fft(x) * 2).real
            for _ in range(30):
                x = x.cos() * 2
            return x.cpu()

        from pathlib import Path
        import os
        dumped = lambda: set(Path(os.environ["TORCH_TPU_DUMP"]).iterdir())
        for size in (6, 10, 14, 18):
            earlier = dumped()
            x = torch.rand(size)
            torch.testing.assert_close(run(x.to("tpu")), run(x), rtol=1e-2, atol=1e-2)
        result = "".join(file.read_text() for file in dumped() - earlier)
    """
    last_programs = forked_result(code, TORCH_TPU_DUMP=tmp_path)
    assert "fft" in last_programs
    assert "sine" not in last_programs


SUMS = """
    result = []
    for size in {}:
        assert torch.ones(size).to("tpu").cumsum(0).sum().item() == size * (size + 1) / 2
        result.append([torch.tpu.stats()[name] for name in ("compiles", "bucketed_launches")])
"""


def test_a_new_process_uses_a_bucket_from_disk_unless_the_static_program_is_there(tmp_path):
    assert forked_result(SUMS.format([5, 9, 12]), TORCH_TPU_CACHE_DIR=tmp_path) == [[1, 0], [2, 1], [2, 2]]
    assert forked_result(SUMS.format([30]), TORCH_TPU_CACHE_DIR=tmp_path) == [[0, 1]]
    assert forked_result(SUMS.format([5]), TORCH_TPU_CACHE_DIR=tmp_path) == [[0, 0]]


def test_the_setting_turns_bucketing_off():
    result = forked_result(SUMS.format([5, 9, 12]), TORCH_TPU_CACHE_DIR="", TORCH_TPU_BUCKETING=0)
    assert result == [[1, 0], [2, 0], [3, 0]]


@pytest.mark.parametrize(
    ("factor", "align_corners", "dtype"),
    [(2, False, torch.float32), (3, True, torch.float32), (0.25, False, torch.float32), (2, False, torch.bfloat16)],
)
def test_bilinear_interpolation_by_a_whole_factor_is_bucketed(factor, align_corners, dtype):
    def make_step(device):
        def step(size):
            # The CPU's own bfloat16 gradient rounds after each term.
            x = torch.randn(1, 2, *size).to(dtype).to(device, dtype if device == "tpu" else torch.float32)
            y = F.interpolate(x.requires_grad_(), scale_factor=factor, mode="bilinear", align_corners=align_corners)
            y.backward(torch.randn(y.shape).to(dtype).to(y))
            return y.detach().cpu().to(dtype), x.grad.cpu().to(dtype)

        return step

    sizes = [(12, 20), (16, 28), (24, 40), (20, 36), (28, 12), (40, 32)]
    tolerances = {"rtol": 1e-5, "atol": 1e-5} if dtype == torch.float32 else {}
    assert follow_cpu(make_step, sizes, **tolerances)[3:] == [0, 0, 0]
