"""torch.compile."""

import functools

import pytest
import torch
import torch.nn.functional as F

from tests.models import Training, convnet, gpt
from tests.support import assert_matches_cpu, count
from torch_tpu.compiler import backend


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


@pytest.fixture
def captures(monkeypatch):
    """For each attempt to capture a graph, whether it became one node."""
    outcomes, capture = [], backend._Runner._capture

    def spy(*arguments):
        captured = capture(*arguments)
        outcomes.append(captured is not None)
        return captured

    monkeypatch.setattr(backend._Runner, "_capture", spy)
    return outcomes


def compiled_on(device, function, **options):
    return torch.compile(function, **options) if device == "tpu" else function


@pytest.mark.parametrize("build", [functools.partial(gpt, layers=1), convnet], ids=["gpt", "convnet"])
def test_training_follows_the_cpu_and_settles(build, captures):
    def losses(device):
        step = Training(build, device)
        step.model = compiled_on(device, step.model)
        first = step().item()
        if device == "tpu":
            torch.tpu.reset_stats()
        return [first, *(step().item() for _ in range(5))]

    assert_matches_cpu(losses, atol=1e-3, rtol=0)
    assert (count("compiles"), count("launches")) == (0, 5)
    assert captures == [True, True]


def test_an_input_that_is_written_is_donated(captures):
    x = torch.ones(4).to("tpu")
    bump = torch.compile(lambda t: t.add_(1) * 2, backend="tpu")
    assert [bump(x).tolist() for _ in range(2)] == [[4] * 4, [6] * 4]
    assert (count("donations"), captures) == (2, [True])


def test_views_of_inputs_and_outputs_keep_their_aliasing(captures):
    def function(x, gapped):
        y = x * gapped + torch.tensor([1.0, 2, 3], device=x.device)
        return x[1], y, y.t()[1:], torch.zeros_like(y)

    def program(device):
        base, results = torch.randn(6, 3).to(device), []
        run = compiled_on(device, function)
        for start in (0, 2):
            row, y, part, zeros = run(base[start : start + 3], base[::2])
            row.add_(1)
            part.mul_(2)
            results += [y, zeros.add_(start)]
        return base, results

    assert_matches_cpu(program)
    assert captures == [True]


def test_random_numbers_are_eager_modes(captures):
    def function(x):
        return F.dropout(x, 0.5) + torch.rand_like(x)

    def draws(run):
        torch.manual_seed(3)
        x = torch.ones(32, device="tpu")
        return [run(x).tolist() for _ in range(2)] + [torch.rand(2, device="tpu").tolist()]

    assert draws(torch.compile(function)) == draws(function)
    assert captures == [True]


def test_dynamic_shapes_and_graph_breaks():
    def function(x, scale):
        y = x.sum(0) * x.shape[0] * scale
        return (y + 1 if y.sum().item() > 0 else y - 1), x[x > 0]

    def program(device):
        run = compiled_on(device, function, dynamic=True)
        return [run(torch.randn(rows, 3).to(device), rows / 2) for rows in (2, 5, 7)]

    assert_matches_cpu(program)


def test_a_size_that_depends_on_data_is_replayed_op_by_op(captures):
    run = torch.compile(lambda x: x.nonzero() * 2, fullgraph=True)
    assert run(torch.tensor([0, 1, 1], device="tpu")).tolist() == [[2], [4]]
    assert run(torch.tensor([0, 0, 1], device="tpu")).tolist() == [[4]]
    assert captures == [False]


def test_autocast():
    layer = torch.nn.Linear(4, 4).to("tpu")
    x = torch.randn(2, 4).to("tpu")
    with torch.autocast("tpu"):
        got, expected = torch.compile(layer)(x), layer(x)
    assert got.dtype == torch.bfloat16
    torch.testing.assert_close(got.cpu(), expected.cpu())


def test_a_compiled_optimizer():
    def weights(device):
        weight = torch.nn.Parameter(torch.randn(3, 3).to(device))
        optimizer = torch.optim.AdamW([weight], lr=0.1)
        step = compiled_on(device, lambda: optimizer.step())
        for _ in range(4):
            weight.grad = torch.randn(3, 3).to(device)
            step()
        return weight

    assert_matches_cpu(weights)


def test_a_bad_index_still_raises():
    table = torch.ones(3, 2).to("tpu")
    with pytest.raises(IndexError, match="embedding"):
        torch.compile(F.embedding)(torch.tensor([3], device="tpu"), table).cpu()


def test_inductor_gets_cpu_graphs_and_refuses_ours(monkeypatch):
    from torch._inductor import compile_fx

    graphs = []
    monkeypatch.setattr(compile_fx, "compile_fx", lambda graph, *_, **__: graphs.append(graph) or graph)
    assert torch.compile(lambda x: x + 1)(torch.ones(1)).item() == 2
    assert len(graphs) == 1
    with pytest.raises(RuntimeError, match='Inductor cannot compile for the "tpu" device'):
        torch.compile(lambda x: x + 2, backend="inductor")(torch.ones(1, device="tpu"))
