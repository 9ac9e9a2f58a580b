"""Memory on a TPU, by libtpu's statistics. The programs are too large to run here, so they are only dumped."""

import pytest

from tests.support import run_script
from torch_tpu import compile_for_target

GIB = 1 << 30
ATTENTION = """
    q, k, v = (torch.ones(1, 8, 32768, 128, dtype=torch.bfloat16).to("tpu").requires_grad_() for _ in range(3))
    output = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    output.backward(torch.ones(output.shape, dtype=torch.bfloat16).to("tpu"))
"""
LAYERS = """
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    blocks = [nn.Sequential(nn.Linear(128, 512), nn.Tanh(), nn.Linear(512, 128)) for _ in range(12)]
    nn.ModuleList(blocks).to("tpu", torch.bfloat16)
    x = torch.ones(98304, 128, dtype=torch.bfloat16).to("tpu")
    for block in blocks:
        x = x + {}
    x.square().mean().backward()
    del x
"""


@pytest.fixture
def compile_script(faulty_plugin, tmp_path_factory):
    def compile_for_v6e(script):
        folder = tmp_path_factory.mktemp("dump")
        settings = {**faulty_plugin, "TORCH_TPU_DUMP": folder, "REFUSE_AS_TOO_LARGE": 1}
        done = run_script(script + "    torch.tpu.synchronize()", check=False, **settings)
        assert "OutOfMemoryError" in done.stderr
        (file,) = folder.iterdir()
        return compile_for_target(file.read_text(), "v6e:2x2")

    return compile_for_v6e


def test_long_attention_needs_linear_memory(compile_script):
    assert compile_script(ATTENTION).hbm_bytes < GIB


def test_checkpointing_at_least_halves_the_temporaries(compile_script):
    plain = compile_script(LAYERS.format("block(x)")).temporary_bytes
    checkpointed = compile_script(LAYERS.format("checkpoint(block, x, use_reentrant=False)")).temporary_bytes
    assert plain > GIB
    assert checkpointed < plain / 2
