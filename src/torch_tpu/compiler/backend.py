"""`backend="tpu"`: AOTAutograd's graphs, run through the same kernels and caches as eager code."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition

from torch_tpu import _C
from torch_tpu.compiler.dynamo import devices_of

# For each graph. With dynamic shapes, each set of sizes is a capture of its own.
_MAX_CAPTURES = 256


def _tensors(values: Iterable[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def _with_tensors(template: Sequence[Any], tensors: Iterable[torch.Tensor]) -> list[Any]:
    """`template`, with `tensors` in the places of its own or of the class itself."""
    remaining = iter(tensors)
    return [
        next(remaining) if value is torch.Tensor or isinstance(value, torch.Tensor) else value for value in template
    ]


def _lift_constants(graph: torch.fx.GraphModule) -> list[torch.Tensor]:
    """Turns the graph's tensor attributes into its last inputs, and returns them."""
    constants: list[torch.Tensor] = []
    for node in graph.graph.find_nodes(op="get_attr"):
        value = functools.reduce(getattr, node.target.split("."), graph)
        if isinstance(value, torch.Tensor):
            first_op = next(other for other in graph.graph.nodes if other.op != "placeholder")
            with graph.graph.inserting_before(first_op):
                node.replace_all_uses_with(graph.graph.placeholder(f"lifted_{len(constants)}"))
            graph.graph.erase_node(node)
            constants.append(value)
    graph.recompile()
    return constants


def _may_be_captured(graph: torch.fx.GraphModule) -> bool:
    """A capture runs the graph's Python once, so that must do nothing but call ATen on the device."""

    def is_pure(target: Any) -> bool:
        if isinstance(target, torch._ops.OpOverload):
            # The offset that as_strided names is absolute, while placeholders start at 0.
            return target.namespace in ("aten", "prims") and "as_strided" not in target.name()
        return not isinstance(target, torch._ops.HigherOrderOperator)

    calls = (node.target for node in graph.graph.nodes if node.op == "call_function")
    return devices_of(graph) <= {"tpu"} and all(map(is_pure, calls))


@dataclass(frozen=True)
class _Captured:
    replay: _C.Replay
    # The graph's results, with the class torch.Tensor in the place of each tensor.
    results: list[Any]


class _Runner:
    """Runs one ATen graph: as a single node where it could be captured, and op by op otherwise."""

    def __init__(self, graph: torch.fx.GraphModule, _example_inputs: Sequence[Any]) -> None:
        # On the instance, where the wrappers that Dynamo adds will copy it from.
        self._boxed_call = True
        self.graph = graph
        self.capturable = _may_be_captured(graph)
        self.constants = _lift_constants(graph)
        self.captures: dict[tuple[Any, ...], _Captured | None] = {}

    def __call__(self, boxed_arguments: list[Any]) -> Any:
        arguments = boxed_arguments + self.constants
        boxed_arguments.clear()
        tensors = _tensors(arguments)
        tensor_key = _C.capture_key(tensors) if self.capturable else None
        captured = None
        if tensor_key is not None:
            key = (tensor_key, *(value for value in arguments if not isinstance(value, torch.Tensor)))
            if key not in self.captures:
                if len(self.captures) >= _MAX_CAPTURES:
                    self.captures.clear()
                self.captures[key] = self._capture(arguments)
            captured = self.captures.get(key)
        if captured is None:
            return self.graph.forward(*arguments)
        return _with_tensors(captured.results, captured.replay(tensors))

    def _capture(self, arguments: list[Any]) -> _Captured | None:
        capture = _C.Capture(_tensors(arguments))
        try:
            results = self.graph.forward(*_with_tensors(arguments, capture.placeholders()))
            template = [torch.Tensor if isinstance(value, torch.Tensor) else value for value in results]
            return _Captured(capture.finish(_tensors(results)), template)
        except RuntimeError:
            # It reads a value or falls back. If it is plain wrong, running it op by op raises that again.
            return None
        finally:
            capture.stop()


def compile_graph(graph: torch.fx.GraphModule, inputs: list[Any], **_inductor_settings: Any) -> Callable[..., Any]:
    # Writes to inputs stay in the graph, so that their memory can be donated.
    compiler = aot_autograd(fw_compiler=_Runner, partition_fn=default_partition, keep_inference_input_mutations=True)
    return compiler(graph, inputs)
