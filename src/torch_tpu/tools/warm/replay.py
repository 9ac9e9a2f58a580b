"""Runs a recorded request again, with its inputs stretched to another batch size and length."""

from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map

from torch_tpu.tools.warm.recording import Kind, Step, Value, copied
from torch_tpu.tools.warm.requests import Request

# These are enough to take a cache from one bucket into the next.
NEW_TOKENS = 8
_TAKE_SIZES = (torch.Tensor.view, torch.Tensor.reshape, torch.Tensor.expand, torch.reshape)


class Case(NamedTuple):
    batch: int
    # This is None for an input with one axis.
    length: int | None
    # transformers drops a mask that hides nothing, so the two kinds of batch have different programs.
    is_padded: bool = False


class _Silent:
    """Takes the place of a streamer, whose reads shape the programs, but whose text nobody wants."""

    def put(self, tokens: torch.Tensor) -> None:
        pass

    def end(self) -> None:
        pass


def recorded_case(request: Request) -> Case | None:
    tensor = request.first_input()
    return None if tensor is None else Case(tensor.size(0), tensor.size(1) if tensor.dim() > 1 else None)


def takes_a_mask(request: Request) -> bool:
    return request.call.kwargs.get("attention_mask") is not None


def _shorten(kwargs: dict[str, Any]) -> None:
    least, most = kwargs.get("min_new_tokens"), kwargs.get("max_new_tokens")
    if least:
        kwargs["min_new_tokens"] = NEW_TOKENS if least == most else NEW_TOKENS // 2
    if kwargs.get("streamer") is not None:
        kwargs["streamer"] = _Silent()
    kwargs.pop("max_length", None)
    kwargs["max_new_tokens"] = NEW_TOKENS


class Replay:
    def __init__(self, request: Request, recorded: Case, case: Case) -> None:
        self._request, self._recorded, self._case = request, recorded, case
        self._mask = request.call.kwargs.get("attention_mask")
        self._held: dict[Value, Any] = {}

    def run(self) -> None:
        for step in self._request.steps:
            # What is still held decides which results a program keeps.
            self._held = {value: x for value, x in self._held.items() if value.dropped_before > step.number}
            self._take(step)
        torch.accelerator.synchronize()

    def _take(self, step: Step) -> None:
        args, kwargs = tree_map(lambda leaf: self._argument(leaf, step), (step.args, step.kwargs))
        if step.function in (torch.tensor, torch.as_tensor) and not step.operands():
            args = (self._stretched(torch.as_tensor(step.args[0]), self._mask in step.results).tolist(), *args[1:])
        if step is self._request.call:
            self._check_sizes(args, kwargs)
        if step.kind is Kind.GENERATE:
            _shorten(kwargs)
        with (
            torch.inference_mode(step.is_inference),
            torch.set_grad_enabled(step.has_grad),
            torch.autocast("tpu", step.autocast_dtype, enabled=step.is_autocast),
        ):
            leaves = tree_leaves(step.function(*args, **kwargs))
        self._held.update((value, leaf) for value, leaf in zip(step.results, leaves, strict=False) if value)

    def _check_sizes(self, args: Any, kwargs: Any) -> None:
        first = next(x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.dim() > 0)
        if first.shape[:2] != self._case[: min(first.dim(), 2)]:
            raise ValueError(f"the script's ops fix the input's shape at {tuple(first.shape)}")

    def _argument(self, leaf: Any, step: Step) -> Any:
        if isinstance(leaf, Value):
            return self._held[leaf] if leaf in self._held else self._stand_in(leaf)
        if type(leaf) is torch.Tensor and (leaf.is_cpu or step is self._request.call):
            is_mask = leaf is self._mask or (isinstance(self._mask, Value) and self._mask.step is step)
            return self._stretched(leaf.cpu(), is_mask).to(leaf.device)
        if isinstance(leaf, slice):
            start, stop = (self._resized(bound, of_batch=False) for bound in (leaf.start, leaf.stop))
            return slice(start, stop, leaf.step)
        if step.kind is Kind.OP:
            return self._resized(leaf) if step.function in _TAKE_SIZES or not step.operands() else leaf
        return copied(leaf) if step.kind is Kind.MODULE else leaf

    def _stand_in(self, value: Value) -> torch.Tensor:
        if value.like is None:
            raise ValueError("it takes an object that an earlier request made")
        return torch.zeros_like(value.like, device="cpu").to("tpu")

    def _resized(self, number: Any, of_batch: bool = True) -> Any:
        """Returns the new size for a number that was read from the input's shape, and any other as it is."""
        if type(number) is not int or number < 2:
            return number
        if number == self._recorded.length:
            return self._case.length
        return self._case.batch if of_batch and number == self._recorded.batch else number

    def _stretched(self, tensor: torch.Tensor, is_mask: bool) -> torch.Tensor:
        """Repeats or drops elements evenly, so that the values stay ones that the model accepts."""
        sizes = list(zip(self._recorded[:2], self._case[:2], strict=True))
        if tensor.dim() == 1 and len(tensor) != self._recorded.batch:
            del sizes[0]
        for axis, (old, new) in enumerate(sizes[: tensor.dim()]):
            if tensor.size(axis) == old and new is not None:
                tensor = tensor.index_select(axis, torch.arange(new) * old // new)
        if is_mask and tensor.dim() == 2:
            tensor = torch.ones_like(tensor)
            tensor[0, 0] = not self._case.is_padded
        return tensor
