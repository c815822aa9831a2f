"""Under `torch.compile` and `torch.export`, a kernel is a custom op.

The op takes its tensors, and a description of the rest. An exported program carries the anchors
too, so that it runs in another process. `gpubox::call` can be captured in a CUDA graph, and a call
that synchronizes or uploads is `gpubox::call_uncaptured`.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils.weak import WeakIdKeyDictionary

from ..._arrays import Array, leading_array, private
from ..._arrays._torch import LIBRARY as TORCH
from ..._arrays.versions import require_version
from ..anchors import PreparedAnchors, find_anchors
from ..operation import Operation, execute
from ..portable import run_portable
from ..route import has_kernels
from ._torch_format import describe, parse
from ._torch_gradients import gradients
from .arguments import flatten, result_specs, unflatten

require_version("torch.compile", torch.__version__)

# A CUDA graph holds the addresses of an operation's anchors and reports, and torch may replay it
# for any equal assigner. So these stay for as long as torch's own graphs do.
_operations: dict[tuple[str, str | None], Operation] = {}
_carried_anchors = WeakIdKeyDictionary()

_CAN_FREE_ONE_AXIS = torch.__version__ >= "2.14"


def record(operation: Operation, given: Sequence[Any]) -> Sequence[Array]:
    arrays: list[Array] = []
    structure = flatten(given, lambda x: hasattr(x, "shape"), arrays)
    tensors = [_as_tensor(array) for array in arrays]
    tensors = [x if at < operation.differentiable else x.detach() for at, x in enumerate(tensors)]
    anchors = getattr(operation, "anchors", None)
    carried = None
    if anchors is not None and torch.compiler.is_exporting():
        carried = _as_tensor(anchors.columns)
    arguments = dict(zip(operation.arguments, structure, strict=True))
    description = describe(operation.name, _literal(operation.settings), arguments)
    if _can_be_captured(operation, structure, tensors):
        return torch.ops.gpubox.call(tensors, description, carried)
    return torch.ops.gpubox.call_uncaptured(tensors, description, carried)


def free_row_counts(operation: Operation, given: Sequence[Any]) -> None:
    """Have Dynamo take the row count of each tensor in a list of images for unknown.

    It would compile anew for each place in the list that holds an image with no box or with one.
    It decides when it first looks at a tensor, so the setting need last no longer than that.
    """
    before = _swap_unbacked_sources(r".*\]:0" if _CAN_FREE_ONE_AXIS else r".*\]$")
    if given[0] and isinstance(given[0][0], torch.Tensor):  # Then no list holds bare numbers.
        for name, images in zip(operation.arguments, given, strict=True):
            if name in operation.ragged and isinstance(images, (list, tuple)):
                for image in images:
                    if (
                        isinstance(image, torch.Tensor)
                        and image.ndim == 2
                        and not _CAN_FREE_ONE_AXIS
                    ):
                        private.torch_assume(image.shape[1] == 4)
    _swap_unbacked_sources(before)


@torch.compiler.assume_constant_result
def _swap_unbacked_sources(patterns: str) -> str:
    before = torch.compiler.config.unbacked_sources
    torch.compiler.config.unbacked_sources = patterns
    return before


def _as_tensor(x: Array) -> Array:
    if isinstance(x, torch.Tensor):
        return TORCH.convert(x, x)
    return torch.from_numpy(np.array(x))


def _literal(setting: Any) -> Any:
    if isinstance(setting, PreparedAnchors):
        return {"count": _literal(setting.count), "digest": setting.digest}
    if isinstance(setting, dict):
        return {name: _literal(item) for name, item in setting.items()}
    if isinstance(setting, tuple):
        return tuple([_literal(item) for item in setting])
    return guard_scalar(setting) if isinstance(setting, (int, float)) else setting


def _can_be_captured(operation: Operation, structure: Any, tensors: Sequence[Array]) -> bool:
    """Whether, after its first, a call would neither synchronize nor copy between devices."""
    device = tensors[0].device if tensors else None
    places = (None, device.type, str(device)) if device else ()
    return (
        not operation.synchronizes
        and _holds_only_tensors(structure)
        and all(tensor.device == device and has_kernels(tensor) for tensor in tensors)
        and operation.wanted_device in places
        and (operation.backend is None or (operation.backend == "cuda") == tensors[0].is_cuda)
    )


def _holds_only_tensors(structure: Any) -> bool:
    if isinstance(structure, list):
        return bool(structure) and all(map(_holds_only_tensors, structure))
    return structure is None or isinstance(structure, dict)


def _build(description: str, anchors: Any) -> Operation:
    name, settings, _ = parse(description)
    return Operation.named(name)(**settings | ({"anchors": anchors} if anchors else {}))


def _given(description: str, operation: Operation, tensors: Sequence[Array]) -> list[Any]:
    arguments = parse(description).arguments
    return unflatten([arguments[name] for name in operation.arguments], tensors)


def _carried(columns: Array) -> PreparedAnchors:
    """A program runs with the anchors that it carries, whatever it calls them."""
    known = _carried_anchors.get(columns)
    # Comparing those on a GPU would synchronize.
    if known is None or (columns.is_cpu and not np.array_equal(columns.numpy(), known.columns)):
        known = _carried_anchors[columns] = PreparedAnchors(columns.T)
    return known


def _run(
    tensors: Sequence[torch.Tensor], description: str, columns: torch.Tensor | None
) -> list[torch.Tensor]:
    anchors = None if columns is None else _carried(columns)
    key = description, anchors.digest if anchors else None
    if key not in _operations:
        if (named := parse(description).settings.get("anchors")) and not anchors:
            anchors = find_anchors(named["digest"])
            if anchors is None:
                raise RuntimeError("the assigner of this compiled function no longer exists")
        _operations.setdefault(key, _build(description, anchors))
    operation = _operations[key]
    given = _given(description, operation, tensors)
    elsewhere = [x for x in tensors if not has_kernels(x)] if operation.backend is None else []
    if elsewhere or operation.backend == "portable":
        found = run_portable(operation, (elsewhere or tensors)[0], given)
        # As the op's results are declared: contiguous, and with no memory in common.
        return [x.clone(memory_format=torch.contiguous_format) for x in found]
    results = execute(operation, given)
    return [x if isinstance(x, torch.Tensor) else TORCH.wrap(x) for x in results]


def _results_without_values(
    tensors: Sequence[torch.Tensor], description: str, columns: torch.Tensor | None
) -> list[torch.Tensor]:
    # Shapes depend on how many anchors there are, and not on where.
    named = parse(description).settings.get("anchors")
    operation = _build(description, named and SimpleNamespace(**named))
    given = _given(description, operation, tensors)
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


def _remember(ctx: Any, inputs: Any, output: Sequence[Array]) -> None:
    tensors, ctx.description, _ = inputs
    ctx.count = len(tensors)
    ctx.save_for_backward(*tensors, *output[1:])


def _differentiate(context: Any, upstreams: Sequence[Array]) -> tuple[Any, None, None]:
    values, count, description = context.saved_tensors, context.count, context.description
    operation = _build(description, None)
    given = _given(description, operation, values)
    return gradients(record, operation, (*given, *values[count:]), upstreams[0])[:count], None, None


for _name, _tags in ("call", ()), ("call_uncaptured", (torch.Tag.cudagraph_unsafe,)):
    _op = torch.library.custom_op(f"gpubox::{_name}", _run, mutates_args=(), tags=_tags)
    _op.register_fake(_results_without_values)
    _op.register_autograd(_differentiate, setup_context=_remember)
