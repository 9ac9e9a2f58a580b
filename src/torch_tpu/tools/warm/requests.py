"""Finds the requests in a recording. A request is a call of a model, with the steps that lead to it and from it."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch

from torch_tpu.tools.warm.recording import PLAIN, Kind, Step, Value

_TOKEN_LIMITS = ("max_new_tokens", "min_new_tokens", "max_length", "min_length")
_BACKWARD = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


@dataclass
class Request:
    call: Step
    steps: list[Step]

    def name(self) -> str:
        return type(self.call.args[0]).__name__ + (".generate" if self.call.kind is Kind.GENERATE else "")

    def trains(self) -> bool:
        return any(step.function in _BACKWARD for step in self.steps)

    def first_input(self) -> torch.Tensor | None:
        """Returns a tensor shaped like the call's first, whose first two axes are the batch and the length."""
        leaves = (leaf.like if isinstance(leaf, Value) else leaf for leaf in self.call.leaves())
        return next((leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.dim() > 0), None)


def _signature(step: Step) -> Hashable:
    """Returns what two steps share if they run the same programs at the same sizes."""
    if step.kind is Kind.OP:
        return step.function
    options = [(name, x if isinstance(x, PLAIN) else type(x)) for name, x in step.kwargs.items()]
    return id(step.args[0]), step.has_grad, *((name, name in _TOKEN_LIMITS or x) for name, x in options)


def last_of_each_kind(steps: list[Step]) -> list[Request]:
    # This maps each step that depends on a model's result to the call that began its request.
    calls: dict[Step, Step] = {}
    members: dict[Step, set[Step]] = {}
    for step in steps:
        # A running total depends on all earlier requests, and belongs to the latest.
        earlier = [calls[value.step] for value in step.operands() if value.step in calls]
        if earlier or step.kind is not Kind.OP:
            calls[step] = max(earlier, key=lambda call: call.number, default=step)
            members.setdefault(calls[step], set()).add(step)

    requests = {}
    for call, own in members.items():
        unvisited = list(own)
        while unvisited:
            makers = {value.step for value in unvisited.pop().operands() if value.step not in calls} - own
            own |= makers
            unvisited += makers
        ordered = sorted(own, key=lambda step: step.number)
        requests[frozenset(map(_signature, ordered))] = Request(call, ordered)
    return list(requests.values())
