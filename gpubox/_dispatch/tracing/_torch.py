"""Kernels under torch's autograd and tracers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from ..._arrays import Array
from ..._arrays._torch import LIBRARY as TORCH
from ..._arrays._torch import is_exporting_to_onnx, under_torch_func
from ..operation import Operation, execute
from ..route import has_kernels
from ._torch_gradients import gradients

outside_the_graph = torch.compiler.disable


def calls_kernels(operation: Operation, given: Sequence[Any]) -> bool:
    """The custom op serves every device: where no kernel can run, it runs the portable form."""
    if is_exporting_to_onnx() or (
        operation.backend == "portable" and torch.compiler.is_exporting()
    ):
        return False
    return torch.compiler.is_dynamo_compiling() or not (
        under_torch_func() or torch.jit.is_tracing()
    )


def record(operation: Operation, given: Sequence[Any]) -> Sequence[Array]:
    from . import _torch_op  # Only now, since it needs a later torch than autograd does.

    return _torch_op.record(operation, given)


def differentiates_kernels(operation: Operation, tensors: Sequence[Array]) -> bool:
    if under_torch_func() or not (calls_kernels(operation, tensors) and has_kernels(tensors[0])):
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
        return None, *gradients(run, context.operation, context.saved_tensors, upstream)
