"""Stock torch.distributed code under torchrun, with real processes. The checks are in tests/distributed."""

from tests.support import run_python
from tests.sweep.runner import PLAIN_CODEGEN


def run_on_ranks(size, *checks):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", size]
    settings = {"TORCH_TPU_DEVICE_COUNT": None, "XLA_FLAGS": PLAIN_CODEGEN, "GLOO_SOCKET_IFNAME": "lo"}
    output = run_python(*torchrun, "-m", "tests.distributed", *checks, **settings).stdout
    assert sorted(output.splitlines()) == sorted([f"{check} passed" for check in checks] * size)


def test_two_ranks():
    collectives = ["collectives.reductions", "collectives.movements", "collectives.point_to_point"]
    parallel = ["parallel.ddp", "parallel.fsdp", "parallel.tensor_parallel"]
    run_on_ranks(2, *collectives, *parallel, "faults.disagreement", "faults.absence")


def test_four_ranks():
    run_on_ranks(4, "collectives.point_to_point", "parallel.hsdp", "parallel.fsdp_with_tensor_parallel")
