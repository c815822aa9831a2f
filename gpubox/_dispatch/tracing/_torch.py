"""Under `torch.compile` and `torch.export`, a kernel is the custom op `gpubox::call`.

The op takes its tensors, and a description of the rest as the text of a Python literal. An exported
program carries the anchors too, so that it runs in another process.
"""

import ast
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ..._arrays import Array, leading_array
from ..._arrays._torch import LIBRARY as TORCH
from ..._arrays._torch import under_torch_func
from ..anchors import PreparedAnchors
from ..operation import Operation, execute
from .arguments import flatten, result_specs, unflatten

outside_the_graph = torch.compiler.disable(execute)

_loaded_anchors: dict[str, PreparedAnchors] = {}  # Those of programs that were exported elsewhere.


def calls_kernels(operation: Operation) -> bool:
    return torch.compiler.is_dynamo_compiling() or not (
        under_torch_func() or torch.jit.is_tracing()
    )


def refusal(operation: Operation) -> TypeError:
    return TypeError(
        "torch.func and torch.jit.trace cannot trace this call, though torch.compile can. Make it "
        "outside the compiled function, on the tensors that go in or come out"
    )


def record(operation: Operation, given: Sequence[Any]) -> Sequence[Array]:
    arrays: list[Array] = []
    structure = flatten(given, lambda x: hasattr(x, "shape"), arrays)
    tensors = [_as_tensor(array) for array in arrays]
    tensors = [x if at < operation.differentiable else x.detach() for at, x in enumerate(tensors)]
    settings = [_literal(getattr(operation, name)) for name in type(operation).__match_args__]
    anchors = getattr(operation, "anchors", None)
    carried = None
    if anchors is not None and torch.compiler.is_exporting():
        carried = _as_tensor(anchors.columns)
    description = repr((type(operation).__name__, settings, structure))
    return torch.ops.gpubox.call(tensors, description, carried)


def _as_tensor(x: Array) -> Array:
    if isinstance(x, torch.Tensor):
        return TORCH.convert(x, x)
    return torch.from_numpy(np.array(x))


def _literal(setting: Any) -> Any:
    if isinstance(setting, PreparedAnchors):
        count, layout = _literal(setting.count), _literal(setting.layout)
        return {"anchors": setting.name, "count": count, "layout": layout}
    if isinstance(setting, tuple):
        return tuple([_literal(item) for item in setting])
    return guard_scalar(setting) if isinstance(setting, (int, float)) else setting


@lru_cache(maxsize=256)
def _parse(description: str) -> tuple[type[Operation], list[Any], Any]:
    name, settings, structure = ast.literal_eval(description)
    return Operation.named(name), settings, structure


def _rebuild(
    description: str, tensors: Sequence[Array], find_anchors: Any
) -> tuple[Operation, Any]:
    kind, settings, structure = _parse(description)
    fields = [find_anchors(**field) if isinstance(field, dict) else field for field in settings]
    return kind(*fields), unflatten(structure, tensors)


@torch.library.custom_op("gpubox::call", mutates_args=())
def _call(
    tensors: Sequence[torch.Tensor], description: str, columns: torch.Tensor | None
) -> list[torch.Tensor]:
    def find_anchors(anchors: str, count: int, layout: Any) -> PreparedAnchors:
        found = PreparedAnchors.alive.get(anchors) or _loaded_anchors.get(anchors)
        if found is None:
            if columns is None:
                raise RuntimeError("the assigner of this compiled function no longer exists")
            found = _loaded_anchors[anchors] = PreparedAnchors(columns.T, layout)
        return found

    operation, given = _rebuild(description, tensors, find_anchors)
    results = execute(operation, given)
    return [x if isinstance(x, torch.Tensor) else TORCH.wrap(x) for x in results]


@_call.register_fake
def _results_without_values(
    tensors: Sequence[torch.Tensor], description: str, columns: torch.Tensor | None
) -> list[torch.Tensor]:
    # Shapes depend on how many anchors there are, and not on where.
    operation, given = _rebuild(description, tensors, lambda **facts: SimpleNamespace(**facts))
    lead = leading_array(operation.lead(*given))
    device = torch.device(operation.wanted_device or getattr(lead, "device", "cpu"))
    if device.type == "cuda" and device.index is None and getattr(lead, "is_cuda", False):
        device = lead.device
    results = []
    for shape, dtype in result_specs(operation, given):
        if operation.has_varying_length:
            shape = torch.library.get_ctx().new_dynamic_size(), *shape[1:]
        results.append(torch.empty(shape, dtype=getattr(torch, dtype.name), device=device))
    return results


def differentiates_kernels(operation: Operation, tensors: Sequence[Array]) -> bool:
    if under_torch_func() or not calls_kernels(operation):
        return False
    return all(unpack_dual(x).tangent is None for x in tensors[: operation.differentiable])


def with_backward(operation: Operation, tensors: Sequence[Array]) -> Array:
    if any(x is not None and TORCH.is_symbolic(x) for x in tensors):
        return record(operation, tensors)[0]
    return _Eager.apply(operation, *tensors)


class _Eager(torch.autograd.Function):
    """The custom op's gradient, without the host time that a custom op takes."""

    @staticmethod
    def forward(context: Any, operation: Operation, *given: Array) -> Array:
        result, *saved = execute(operation, given)
        context.operation = operation
        context.save_for_backward(*given, *saved)
        return result

    @staticmethod
    def backward(context: Any, upstream: Array) -> tuple[Array, ...]:
        run = record if TORCH.is_symbolic(upstream) else execute  # As under compiled autograd.
        return None, *_gradients(run, context.operation, context.saved_tensors, upstream)


def _gradients(
    run: Any, operation: Operation, values: Sequence[Array], upstream: Array
) -> list[Array]:
    """One for each argument, from those and the saved results."""
    given = values[: len(operation.arguments)]
    own, constants = given[: operation.differentiable], given[operation.differentiable :]
    if not torch.is_grad_enabled():
        gradients = run(operation.backward(), (*values, upstream))
    else:  # `create_graph=True`

        def traced(*varied: Array) -> Array:
            return operation.traced(TORCH, *varied, *constants)[0]

        gradients = torch.func.vjp(traced, *own)[1](upstream)
    return [*gradients, *[None] * len(constants)]


def _remember(ctx: Any, inputs: Any, output: Sequence[Array]) -> None:
    tensors, ctx.description, _ = inputs
    ctx.count = len(tensors)
    ctx.save_for_backward(*tensors, *output[1:])


def _differentiate(context: Any, upstreams: Sequence[Array]) -> tuple[Any, None, None]:
    values, count = context.saved_tensors, context.count
    operation, given = _rebuild(context.description, values, None)
    gradients = _gradients(record, operation, (*given, *values[count:]), upstreams[0])
    return gradients[:count], None, None


_call.register_autograd(_differentiate, setup_context=_remember)
