"""Failed compiles and launches, provoked through a plugin that wraps the CPU's."""

import pytest

from tests.support import script_result

READ = """
        def read(tensor):
            try:
                return tensor.tolist()
            except RuntimeError as error:
                return str(error)
        x, weights = (torch.tensor([[1.0, 2.0]]).to("tpu") for _ in range(2))
"""


@pytest.fixture
def run(faulty_plugin):
    return lambda script: script_result(READ + script, **faulty_plugin)


def test_a_failed_compile_names_the_op_and_spares_the_rest(run):
    first, again, unrelated, weights, later = run("""
        unrelated, bad = x * 2, x.cos() + 1
        weights.add_(1).add_(bad)
        result = [read(bad), read(bad), read(unrelated), read(weights), read(x + 5)]
    """)
    assert first.startswith("compiling cos failed")
    assert again == first
    assert (unrelated, weights, later) == ([[2, 4]], [[2, 3]], [[6, 7]])


def test_a_failed_launch_names_its_ops_and_keeps_the_weights(run):
    failure, weights, later = run("""
        weights.add_(x.sin())
        result = [read(weights), read(weights), read(x + 5)]
    """)
    assert failure.startswith("launching a program of 2 ops (sin, add) failed")
    assert (weights, later) == ([[1, 2]], [[6, 7]])
