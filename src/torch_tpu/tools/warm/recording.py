"""Records a script's calls of its models, and the ops around them, which are fused into the same programs."""

import contextlib
import copy
import functools
import itertools
import pkgutil
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from torch_tpu._patches import Function, wrap
from torch_tpu._startup.import_hook import adapt_after_import

PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device)
_MANAGER = "transformers.generation.continuous_batching.continuous_api"


class Kind(Enum):
    OP = auto()
    MODULE = auto()
    GENERATE = auto()


@dataclass(eq=False)
class Value:
    """Stands for a tensor on the device, or for an object that a model returned, such as its cache."""

    step: "Step"
    # A tensor has its sizes and dtype here, on the meta device.
    like: torch.Tensor | None
    # This is the number of the first step that the script took after it dropped the value.
    dropped_before: float = float("inf")


@dataclass(eq=False)
class Step:
    number: int
    kind: Kind
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # There is one for each leaf of the result. It is None for a leaf that is not followed.
    results: list[Value | None] = field(default_factory=list)
    has_grad: bool = field(default_factory=torch.is_grad_enabled)
    is_inference: bool = field(default_factory=torch.is_inference_mode_enabled)
    is_autocast: bool = field(default_factory=lambda: torch.is_autocast_enabled("tpu"))
    autocast_dtype: torch.dtype = field(default_factory=lambda: torch.get_autocast_dtype("tpu"))

    def leaves(self) -> list[Any]:
        return tree_leaves((self.args, self.kwargs))

    def operands(self) -> list[Value]:
        return [leaf for leaf in self.leaves() if isinstance(leaf, Value)]


def _is_on_device(leaf: object) -> bool:
    return isinstance(leaf, torch.Tensor) and leaf.device.type == "tpu"


def _meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


class Recorder(TorchFunctionMode):
    """Ops are seen only on the thread that enters this. Calls of models are seen on all threads."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self._values: dict[int, Value] = {}
        self._numbers = itertools.count()
        self._latest = -1
        self._thread = threading.local()
        self._is_on = False

    @contextlib.contextmanager
    def installed(self) -> Iterator["Recorder"]:
        def wrap_generate() -> None:
            mixin = pkgutil.resolve_name("transformers.generation.utils:GenerationMixin")
            wrap(mixin, "generate", functools.partial(self._record, Kind.GENERATE))

        def wrap_manager() -> None:
            # Continuous batching warms its own sizes.
            for name in ("_get_batch_processor", "warmup", "_generation_step"):
                wrap(pkgutil.resolve_name(f"{_MANAGER}:ContinuousBatchingManager"), name, self._call_unseen)

        wrap(torch.nn.Module, "__call__", functools.partial(self._record, Kind.MODULE))
        wrap(torch.nn.Module, "_apply", self._call_unseen)
        adapt_after_import("transformers.generation.utils", wrap_generate)
        adapt_after_import(_MANAGER, wrap_manager)
        self._is_on = True
        try:
            with self:
                yield self
        finally:
            self._is_on = False

    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._record(Kind.OP, func, *args, **(kwargs or {}))

    def _call_unseen(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        with self._paused():
            return function(*args, **kwargs)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        was_paused, self._thread.is_paused = getattr(self._thread, "is_paused", False), True
        # Some modules take another path under any mode, and so would compile programs that a server does not use.
        is_innermost = torch.overrides._get_current_function_mode() is self
        try:
            with torch.overrides._pop_mode_temporarily() if is_innermost else contextlib.nullcontext():
                yield
        finally:
            self._thread.is_paused = was_paused

    def _record(self, kind: Kind, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not self._is_on or getattr(self._thread, "is_paused", False):
            return function(*args, **kwargs)
        with self._paused():
            operands = tree_map(lambda leaf: self._values.get(id(leaf), leaf), (args, kwargs))
            if kind is Kind.MODULE:
                # The call may fill an object that the script made for it, such as an empty cache.
                operands = (args[0], *tree_map(copied, operands[0][1:])), tree_map(copied, operands[1])
            step = Step(next(self._numbers), kind, function, *operands)
            result = function(*args, **kwargs)
            leaves = tree_leaves(result)
            if step.operands() or any(map(_is_on_device, leaves)):
                step.args, step.kwargs = tree_map(_snapshot, (step.args, step.kwargs))
                step.results = [self._follow(leaf, step) for leaf in leaves]
                self.steps.append(step)
                self._latest = step.number
            return result

    def _follow(self, leaf: Any, step: Step) -> Value | None:
        is_state = step.kind is not Kind.OP and not isinstance(leaf, torch.Tensor) and hasattr(leaf, "__weakref__")
        if id(leaf) in self._values or isinstance(leaf, torch.nn.Parameter) or not (is_state or _is_on_device(leaf)):
            return None
        value = self._values[id(leaf)] = Value(step, None if is_state else _meta(leaf))
        weakref.finalize(leaf, self._drop, id(leaf)).atexit = False
        return value

    def _drop(self, identity: int) -> None:
        self._values.pop(identity).dropped_before = self._latest + 1


def copied(leaf: Any) -> Any:
    """Returns a copy of an object that a module may change, or else the leaf itself."""
    if isinstance(leaf, (*PLAIN, Value, torch.Tensor)) or callable(leaf):
        return leaf
    try:
        return copy.deepcopy(leaf)
    except (TypeError, RuntimeError):
        return leaf


def _snapshot(leaf: Any) -> Any:
    # The script may fill its buffer with the next batch.
    return leaf.detach().clone() if type(leaf) is torch.Tensor and leaf.is_cpu else leaf
