"""Makes `tpu_dist` the backend of torch.distributed for "tpu" tensors."""

import functools
import secrets
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from torch_tpu import _C

# The first becomes the device's default.
_NAMES = ("tpu_dist", "tpu")


def register() -> None:
    if not dist.is_available():
        return
    for name in _NAMES:
        dist.Backend.register_backend(name, _create_backend, extended_api=True, devices=["tpu"])
    _wrap_group_creation()


def _create_backend(group: Any, _options: object) -> Any:
    if (platform := _C.platform_name()) != "cpu":
        raise NotImplementedError(f"tpu_dist runs only on the CPU plugin so far, and the platform is {platform}")
    # Its header needs others that the wheel lacks, so C++ cannot make one.
    gloo: Any = dist.ProcessGroupGloo(
        dist.PrefixStore("gloo", group.store), group.group_rank, group.group_size, group.timeout
    )
    # A store can outlive a restart, and must not answer for the ranks of the earlier attempt.
    attempt = torch.tensor(secrets.randbits(62), device="cpu")
    gloo.broadcast([attempt]).wait()
    global_ranks = group.global_ranks_in_group or list(range(group.group_size))
    timeout_ms = round(group.timeout.total_seconds() * 1000)
    return _C.make_backend(dist.PrefixStore(str(attempt.item()), group.store), gloo, global_ranks, timeout_ms)


def _wrap_group_creation() -> None:
    make_group = distributed_c10d._new_process_group_helper

    @functools.wraps(make_group)
    def make_group_for_tpu(size: int, rank: int, ranks: list[int], backend: str, *args: Any, **kwargs: Any) -> Any:
        if backend == "nccl" and not torch.cuda.is_available():
            raise ValueError('"nccl" is for CUDA: for "tpu" tensors, call init_process_group() with no backend')
        group, store = make_group(size, rank, ranks, backend, *args, **kwargs)
        # DDP asks for the default backend. PyTorch guesses it wrongly for no name, and leaves it unset for a list of
        # them once any plug-in is registered.
        if isinstance(group, dist.ProcessGroup) and (backend == dist.Backend.UNDEFINED or ":" in backend):
            names = set(distributed_c10d.BackendConfig(dist.Backend(backend)).get_device_backend_map().values())
            if names & set(_NAMES):
                group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
            elif names == {"gloo"}:
                group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
        return group, store

    distributed_c10d._new_process_group_helper = make_group_for_tpu  # type: ignore[assignment]
