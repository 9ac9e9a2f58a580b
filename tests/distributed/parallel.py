"""Each kind of parallelism follows the losses of one process on the CPU."""

import copy

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def follow_cpu(distribute, data_rank, data_size):
    torch.manual_seed(0)
    expected = nn.Sequential(nn.Embedding(20, 8), nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 20))
    model = distribute(copy.deepcopy(expected).to("tpu"))
    optimizers = [torch.optim.AdamW(each.parameters(), lr=0.05, foreach=False) for each in (expected, model)]
    for step in range(10):
        if step == 3:
            torch.tpu.reset_stats()
        batch = torch.randint(20, (2, data_size, 6))
        losses = []
        for each, optimizer, (ids, labels) in zip(
            (expected, model), optimizers, (batch.flatten(1), batch[:, data_rank].to("tpu")), strict=True
        ):
            optimizer.zero_grad()
            loss = F.cross_entropy(each(ids), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        if dist.get_rank() == 0:
            # One rank alone reads something.
            assert losses[1].item() > 0
        dist.all_reduce(losses[1], dist.ReduceOp.AVG)
        torch.testing.assert_close(losses[1].cpu(), losses[0], rtol=0, atol=1e-3)
    assert torch.tpu.stats()["compiles"] + torch.tpu.stats()["disk_hits"] == 0


def split_layers(model, mesh):
    return parallelize_module(model, mesh, {"2": ColwiseParallel(), "4": RowwiseParallel()})


def sharded(model, mesh):
    fully_shard(model[2], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def ddp(rank, size):
    follow_cpu(nn.parallel.DistributedDataParallel, rank, size)


def fsdp(rank, size):
    follow_cpu(lambda model: sharded(model, init_device_mesh("tpu", (size,))), rank, size)


def tensor_parallel(rank, size):
    follow_cpu(lambda model: split_layers(model, init_device_mesh("tpu", (size,))), 0, 1)


def hsdp(rank, size):
    mesh = init_device_mesh("tpu", (2, size // 2), mesh_dim_names=("replicate", "shard"))
    follow_cpu(lambda model: sharded(model, mesh), rank, size)


def fsdp_with_tensor_parallel(rank, size):
    mesh = init_device_mesh("tpu", (size // 2, 2), mesh_dim_names=("data", "tensor"))
    follow_cpu(lambda model: sharded(split_layers(model, mesh["tensor"]), mesh["data"]), rank // 2, size // 2)
