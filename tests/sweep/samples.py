"""OpInfo's operators and samples. Samples are made on the CPU and copied, so that both devices get the same bits."""

import random
import zlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy
import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map

# OpInfo hides a random operator's draws by restoring the generator. We watch the generator to recognise them.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

SPARSE = {"sparse.sampled_addmm", "sparse.mm.reduce", "to_sparse"}
CUDA_ONLY = ("jiterator", "bmm.triton")
# PyTorch wants these arguments on the CPU, whatever the device.
HOST_ARGUMENTS = {"tensor_split": 1}


def dense_operators():
    return [
        op
        for op in common_methods_invocations.op_db
        if op.supported_dtypes("cpu") and op.full_name not in SPARSE and not op.full_name.startswith(CUDA_ONLY)
    ]


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def seeded(*words):
    """Seeds the generators that OpInfo draws from, and returns another."""
    seed = zlib.crc32(repr(words).encode())
    random.seed(seed)
    numpy.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    return random.Random(seed)


class Copier:
    """Copies tensors with their strides, their offsets and the storage that they share."""

    def __init__(self, tensors, device, dtypes):
        self.device, self.dtypes = device, dtypes
        self.users = Counter(
            t.untyped_storage()._cdata for t in {id(t): t for t in tensors}.values() if not t.is_sparse
        )
        self.storages, self.copies = {}, {}

    def __call__(self, leaf):
        if isinstance(leaf, torch.dtype):
            return self.dtypes.get(leaf, leaf)
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if id(leaf) not in self.copies:
            self.copies[id(leaf)] = self.copy(leaf.detach()).requires_grad_(leaf.requires_grad)
        return self.copies[id(leaf)]

    def copy(self, tensor):
        if tensor.is_conj():
            return self.copy(tensor.conj()).conj()
        dtype = self(tensor.dtype)
        if tensor.is_sparse or tensor.is_meta or tensor.is_neg():
            return tensor if tensor.is_meta else tensor.to(self.device, dtype, copy=True)
        storage = tensor.untyped_storage()
        fills_storage = storage.nbytes() == tensor.nbytes and torch.empty_like(tensor).stride() == tensor.stride()
        if fills_storage and self.users[storage._cdata] == 1:
            return tensor.to(self.device, dtype, copy=True)
        key = storage._cdata, dtype
        if key not in self.storages:
            self.storages[key] = tensor.new_empty(0).set_(storage).to(self.device, dtype, copy=True)
        return self.storages[key].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


@dataclass(frozen=True)
class Sample:
    number: int
    args: tuple
    kwargs: dict
    # Removes what the operator leaves open, such as the signs of singular vectors.
    canonical: object

    @classmethod
    def of(cls, number, sample):
        return cls(number, (sample.input, *sample.args), sample.kwargs, sample.output_process_fn_grad)

    @property
    def tensors(self):
        return tensors_in((self.args, self.kwargs))

    def to(self, op, device, dtypes=None):
        copier = Copier(self.tensors, device, dtypes or {})
        args = [
            argument if position == HOST_ARGUMENTS.get(op.name) else copy_tree(copier, argument)
            for position, argument in enumerate(self.args)
        ]
        kwargs = {name: copy_tree(copier, argument) for name, argument in self.kwargs.items()}
        if str(kwargs.get("device")) == "cpu" or (op.is_factory_function and not self.tensors):
            kwargs["device"] = device
        return replace(self, args=tuple(args), kwargs=kwargs)

    def __str__(self):
        def brief(leaf):
            return f"{str(leaf.dtype)[6:]}{list(leaf.shape)}" if isinstance(leaf, torch.Tensor) else leaf

        parts = [str(copy_tree(brief, argument)) for argument in self.args]
        parts += [f"{name}={copy_tree(brief, argument)}" for name, argument in self.kwargs.items()]
        return f"#{self.number} ({', '.join(parts)})".replace("'", "")


def copy_tree(function, tree):
    return tree_map(function, tree, is_leaf=lambda node: isinstance(node, torch.Size))
