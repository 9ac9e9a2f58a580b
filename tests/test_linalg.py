"""Linear algebra on what the operator sweep lacks: failures, larger or degenerate matrices, and ragged groups."""

import pytest
import torch
from torch import linalg
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_matrix_that_is_not_positive_definite_raises():
    bad = torch.diag(torch.tensor([1.0, 2.0, -1.0, 3.0])).to("tpu")
    torch.tpu.reset_stats()
    with pytest.raises(linalg.LinAlgError, match="not positive-definite"):
        factor = linalg.cholesky(bad)
        assert torch.tpu.stats()["bytes_to_host"] == 0
        factor.cpu()
    assert linalg.cholesky_ex(torch.stack([bad.abs(), bad])).info.tolist() == [0, 3]


def test_a_singular_matrix_raises():
    singular = torch.ones(3, 3, device="tpu")
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.inv(singular).cpu()
    assert linalg.det(singular).item() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_svd_of_degenerate_matrices(dtype):
    full = torch.randn(70, 45, dtype=dtype)
    low_rank = full[:, :3] @ torch.randn(3, 45, dtype=dtype)
    a = torch.stack([full, low_rank, torch.zeros_like(full), torch.ones_like(full), full * 1e25, full * 1e-25])
    u, s, vh = (x.cpu() for x in linalg.svd(a.to("tpu")))
    expected = linalg.svdvals(a)
    scale = expected[:, :1].clamp(min=1e-30)
    assert_close(s / scale, expected / scale)
    assert_close(u[..., :45] * (s / scale)[:, None] @ vh, a / scale[:, None])
    for basis in (u, vh):
        assert_close(basis.mH @ basis, torch.eye(basis.size(-1), dtype=dtype).expand_as(basis))


def test_eigh_of_nearly_diagonal_and_degenerate_matrices():
    full = torch.randn(21, 21, dtype=torch.float64)
    nearly_diagonal = torch.diag(full[0]) + 1e-9 * full
    a = torch.stack([full, nearly_diagonal, torch.ones_like(full), torch.zeros_like(full)])
    a = a + a.mT
    values, vectors = (x.cpu() for x in linalg.eigh(a.to("tpu")))
    assert_close(values, linalg.eigvalsh(a), rtol=0, atol=1e-12)
    assert_close(vectors * values[:, None] @ vectors.mT, a, rtol=0, atol=1e-12)


def test_ldl_with_blocks_of_two_rows():
    a = torch.randn(8, 9, 9, dtype=torch.float64)
    a = a + a.mT
    b = torch.randn(8, 9, 2, dtype=torch.float64)
    factors, pivots = linalg.ldl_factor(a.to("tpu"))
    assert (pivots < 0).any()
    assert_close((factors.cpu(), pivots.cpu()), tuple(linalg.ldl_factor(a)))
    assert_close(linalg.ldl_solve(factors, pivots, b.to("tpu")).cpu(), linalg.solve(a, b))


def test_grouped_product_with_empty_and_long_groups():
    sizes = [0, 700, 3, 0, 497]
    ends = torch.tensor(sizes).cumsum(0).int().to("tpu")
    x, weights, grad = torch.randn(1200, 8), torch.randn(5, 8, 16), torch.randn(1200, 16)

    def with_gradients(product, device):
        inputs = [t.to(device).requires_grad_() for t in (x.clone(), weights.clone())]
        result = product(*inputs)
        return [t.cpu() for t in (result, *torch.autograd.grad(result, inputs, grad.to(device)))]

    assert_close(
        with_gradients(lambda x, w: torch._grouped_mm(x, w, ends), "tpu"),
        with_gradients(lambda x, w: torch.cat([part @ w[i] for i, part in enumerate(x.split(sizes))]), "cpu"),
        rtol=1e-4,
        atol=1e-4,
    )
    with pytest.raises(IndexError, match="offsets"):
        torch._grouped_mm(x.to("tpu"), weights.to("tpu"), ends.flip(0)).cpu()


def test_quantized_products():
    a, b = torch.randint(-128, 128, (32, 64), dtype=torch.int8), torch.randint(-128, 128, (64, 16), dtype=torch.int8)
    assert torch.equal(torch._int_mm(a.to("tpu"), b.to("tpu")).cpu(), a.int() @ b.int())

    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e5m2)
    rows, columns = torch.rand(32, 1), torch.rand(1, 16)
    actual = torch._scaled_mm(*(x.to("tpu") for x in (a, b, rows, columns)), out_dtype=torch.float32)
    assert_close(actual.cpu(), a.float() @ b.float() * rows * columns)
