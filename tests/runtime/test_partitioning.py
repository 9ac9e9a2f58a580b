"""A repeated layer or time step is compiled once, and a step that takes another path reuses its parts."""

import random

import pytest
import torch
from torch import nn

from tests.support import QUICK_CODEGEN, assert_matches_cpu, count, partitioning, script_result
from torch_tpu import _C

WIDTH = 8


def new_programs():
    return count("compiles") + count("disk_hits")


class Stack(nn.Module):
    def __init__(self, depth, width=WIDTH):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(depth))

    def forward(self, x, path=None):
        for index in range(len(self.blocks)) if path is None else path:
            x = x + 0.1 * self.blocks[index](x)
        return x


def trainer(model, device, optimizer=torch.optim.AdamW, **options):
    optimizer = optimizer(model.to(device).parameters(), lr=0.01, **options)

    def step(*arguments, batch=4):
        x = torch.randn(batch, WIDTH).to(device, next(model.parameters()).dtype)
        loss = model(x, *arguments).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def test_a_deeper_model_compiles_nothing_new():
    trainer(Stack(40), "tpu")()
    assert count("launches") > 20
    torch.tpu.reset_stats()
    trainer(Stack(56), "tpu")()
    assert new_programs() == 0


def test_a_part_gives_memory_only_to_the_results_that_are_used():
    x = torch.ones(1 << 16).to("tpu")
    torch.tpu.synchronize()
    torch.tpu.reset_peak_memory_stats()
    before = torch.tpu.memory_allocated()
    for _ in range(100):
        for step in (torch.sin, torch.neg, torch.exp, torch.sqrt, torch.tanh, torch.square, torch.cos) * 2:
            x = step(x)
    torch.tpu.synchronize()
    assert count("launches") > 10
    assert torch.tpu.max_memory_allocated() - before <= 2 * x.nbytes


def test_a_small_model_is_one_program():
    step = trainer(Stack(4), "tpu")
    step()
    torch.tpu.reset_stats()
    step()
    assert count("launches") == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"fused": True}, {"foreach": False}, {"optimizer": torch.optim.SGD, "momentum": 0.9}],
    ids=["foreach", "fused", "one by one", "sgd"],
)
def test_training_in_parts_follows_the_cpu_and_donates(options):
    def train(device):
        model = Stack(64)
        step = trainer(model, device, **options)
        losses = [step() for _ in range(2)]
        torch.tpu.reset_stats()
        losses.append(step())
        if device == "tpu":
            assert count("launches") > 8 and new_programs() == 0 and count("donations") >= 2 * 2 * 64
        return losses, list(model.parameters())

    assert_matches_cpu(train, rtol=1e-4, atol=1e-4)


def test_bfloat16_in_parts_follows_the_cpu():
    def train(device):
        step = trainer(Stack(40).bfloat16(), device)
        return [step() for _ in range(2)]

    assert_matches_cpu(train, rtol=0.03, atol=0)
    assert count("launches") > 20


def test_parts_are_bucketed():
    def train(device):
        step = trainer(Stack(40), device)
        losses = [step(batch=batch) for batch in (5, 6, 7)]
        torch.tpu.reset_stats()
        return losses + [step(batch=batch) for batch in (9, 9, 9, 17)]

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        losses = train("tpu")
        assert new_programs() == 0 and count("bucketed_launches") > 40
        # Only each step's upload is padded. The parts hand their padding on.
        assert count("repaddings") == 4
        torch.manual_seed(0)
        assert losses == pytest.approx(train("cpu"), rel=1e-4)


@pytest.mark.parametrize(
    "path",
    [lambda: [i for i in range(12) if random.random() > 0.2], lambda: range(random.randint(1, 12))],
    ids=["skipped layers", "early exit"],
)
def test_a_path_that_varies_stops_compiling(path):
    def train(device):
        random.seed(0)
        step = trainer(Stack(12), device)
        losses = [step(path()) for _ in range(20)]
        torch.tpu.reset_stats()
        losses += [step(path()) for _ in range(20)]
        assert new_programs() == 0
        return losses

    assert_matches_cpu(train, rtol=1e-3, atol=0)


def test_compiled_layers_are_parts_too():
    def run(device):
        layer = torch.compile(lambda x, w: x + 0.1 * (x @ w).tanh().cos().sin().sigmoid(), backend="tpu")
        x, weights = torch.randn(4, WIDTH).to(device), torch.randn(200, WIDTH, WIDTH)
        for weight in [weight.to(device) for weight in weights]:
            x = (layer if device == "tpu" else layer.__wrapped__)(x, weight)
        return x.cpu()

    assert_matches_cpu(run, rtol=1e-4, atol=1e-4)
    assert count("launches") > 8 and new_programs() <= 4


def diffuse(u, steps):
    for _ in range(steps):
        u = u + 0.1 * (u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4 * u)
    return u


def test_a_time_loop_compiles_a_few_steps():
    assert_matches_cpu(lambda device: diffuse(torch.randn(6, 7).to(device), 1000).cpu())
    assert new_programs() <= 4


def diffuse_in_place(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[2:] + u[:-2] + u[1:-1]) / 3
    return u


def symmetrise(u, steps):
    for _ in range(steps):
        u = (u.sin() + u.T + u.flip(0)) / 3
    return u


@pytest.mark.parametrize("stencil", [diffuse, diffuse_in_place, symmetrise])
def test_fusion_is_stopped_along_a_stencil(stencil):
    def barriers(steps):
        result = stencil(torch.randn(6, 6).to("tpu"), steps)
        found = _C.pending_program(0).count("optimization_barrier")
        del result
        torch.tpu.synchronize()
        return found

    assert barriers(1) == 0
    assert 5 <= barriers(12) < 12
    assert_matches_cpu(lambda device: stencil(torch.randn(6, 6).to(device), 12))


def repeat_layers(x, weight, layers=400):
    for _ in range(layers):
        x = (x @ weight).tanh() + 1
    return x


def test_a_step_that_keeps_coming_becomes_one_program_without_offending_strict():
    x, weight = torch.randn(2, 3).to("tpu"), torch.randn(3, 3).div(4).to("tpu")
    launches = []
    first = repeat_layers(x, weight, 345).cpu()
    with torch.tpu.debug.explain() as explanation, torch.tpu.debug.strict(allow_reads=True):
        for _ in range(130):
            torch.tpu.reset_stats()
            last = repeat_layers(x, weight, 345).cpu()
            launches.append(count("launches"))
    assert len(set(launches[:126])) == 1 and launches[0] > 8 and launches[126:] == [2] * 4
    assert [finding.cause for finding in explanation.findings if finding.cause] == ["steady"]
    torch.testing.assert_close(last, first)


def test_the_setting_turns_it_off():
    with partitioning("0"):
        repeat_layers(torch.randn(2, 2).to("tpu"), torch.randn(2, 2).to("tpu"), 343).cpu()
    assert count("launches") == 2


def test_a_bad_index_undoes_the_updates_of_all_parts():
    model = Stack(40).to("tpu")
    optimizer = torch.optim.AdamW(model.parameters())

    def step(label):
        loss = nn.functional.cross_entropy(model(torch.ones(1, WIDTH).to("tpu")), torch.tensor([label]).to("tpu"))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    step(0).item()
    before = [parameter.detach().cpu() for parameter in model.parameters()]
    torch.tpu.reset_stats()
    loss = step(WIDTH)
    assert count("launches") > 20
    with pytest.raises(IndexError):
        loss.item()
    torch.testing.assert_close([parameter.detach().cpu() for parameter in model.parameters()], before, rtol=0, atol=0)


def test_a_guarded_write_is_undone_in_a_part_that_does_not_read_the_old_value():
    with partitioning("always"):
        x, y = torch.arange(3.0).to("tpu"), torch.ones(3).to("tpu")
        bad = (x.sin().cos().exp() + y)[torch.tensor([7]).to("tpu")].neg().abs().sqrt()
        torch.add(y, y, out=x)
        with pytest.raises(IndexError):
            bad.cpu()
    assert x.tolist() == [0, 1, 2]


def test_parts_that_do_not_fit_leave_no_update_half_done():
    code = """
        from tests.runtime.test_partitioning import Stack, trainer
        model = Stack(40)
        step = trainer(model, "tpu")
        step()
        before = [parameter.detach().cpu() for parameter in model.parameters()]
        torch.tpu.set_per_process_memory_fraction((4 << 20) / torch.tpu.mem_get_info()[1])
        try:
            step(batch=1 << 14)
        except torch.OutOfMemoryError:
            result = [torch.equal(old, new.cpu()) for old, new in zip(before, model.parameters())]
    """
    assert script_result(code, XLA_FLAGS=QUICK_CODEGEN) == [True] * 80


def test_the_parts_of_a_first_step_are_not_explained_as_recompiles():
    code = """
        from tests.runtime.test_partitioning import Stack, trainer
        step = trainer(Stack(40), "tpu")
        with torch.tpu.debug.explain() as explanation:
            step()
        result = [finding.cause for finding in explanation.findings if finding.cause]
    """
    causes = script_result(code, XLA_FLAGS=QUICK_CODEGEN, TORCH_TPU_CACHE_DIR="")
    assert len(causes) > 2 and set(causes) == {"new"}
