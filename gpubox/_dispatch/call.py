"""Where every public operation goes: to a kernel now, to the caller's own ops, or into a trace."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._arrays import (
    PLAIN,
    Array,
    Framework,
    gpu,
    in_torch_compile,
    leading_array,
    library_of,
    no_compilers,
)
from .._backends import named_backend
from .operands import stack_tensors
from .operation import Operation, execute
from .portable import as_tensors, on_arrays, run_portable
from .route import has_kernels


def call(operation: Operation, *given: Any) -> Sequence[Array]:
    """The results of an operation, whatever arrays, tensors or tracers it is given."""
    if operation.ragged and type(given[0]) in (list, tuple) and in_torch_compile():
        from .tracing import _torch_op

        _torch_op.free_row_counts(operation, given)
    for argument in given:
        if argument is None or type(argument) is np.ndarray or gpu.is_cupy(argument):
            continue
        tensor = leading_array(argument)
        library = library_of(tensor)
        if library is PLAIN:
            continue
        if library.is_symbolic(tensor) or (
            operation.carries_gradient and library.records_gradient(tensor)
        ):
            return _record(operation, cast(Framework, library), tensor, given)
        if operation.backend in (None, "portable") and not has_kernels(tensor):
            return run_portable(operation, tensor, given)
    if in_torch_compile():  # It would swap the backends' NumPy for its own.
        from .tracing import _torch

        return _torch.outside_the_graph(call)(operation, *given)
    if operation.backend == "portable":
        return run_portable(operation, leading_array(operation.lead(*given)), given)
    return execute(operation, given)


def call_loss(operation: Operation, *given: Any, return_gradient: bool) -> Any:
    """A differentiable operation's scalar, or that and its gradients as values."""
    if return_gradient:
        loss, *gradients = no_compilers(_with_gradients)(operation, given)
        return _as_scalar(loss), *gradients
    # Any tensor of a list may be the one that records a gradient.
    outputs = map(stack_tensors, given[: operation.differentiable], operation.arguments)
    return _as_scalar(call(operation, *outputs, *given[operation.differentiable :])[0])


def _with_gradients(operation: Operation, given: Sequence[Any]) -> Sequence[Array]:
    loss, *saved = execute(operation, given)
    return loss, *execute(operation.backward(), (*given, *saved, None))


def _as_scalar(loss: Array) -> Array:
    return loss[()] if type(loss) is np.ndarray else loss


def _record(
    operation: Operation, framework: Framework, tensor: Array, given: Sequence[Any]
) -> Sequence[Array]:
    """A call to the kernels if this tracer can hold one, or else the framework's own ops."""
    if operation.backend is not None and not in_torch_compile():
        named_backend(operation.backend)
    tracer = _tracer_of(framework)
    # A kernel without a backward pass would cut the gradient.
    if not operation.carries_gradient and tracer.calls_kernels(operation, given):
        return tracer.record(operation, given)
    tensors = as_tensors(operation, framework, tensor, given)
    wants_kernels = operation.differentiable and operation.backend != "portable"
    if wants_kernels and tracer.differentiates_kernels(operation, tensors):
        return [tracer.with_backward(operation, tensors)]
    return on_arrays(operation, framework, tensors)


def _tracer_of(framework: Framework) -> Any:
    # Import statements, since `torch.compile` cannot follow `import_module`.
    if framework.name == "PyTorch":
        from .tracing import _torch

        return _torch
    if framework.name == "JAX":
        from .tracing import _jax

        return _jax
    from .tracing import _tensorflow

    return _tensorflow
