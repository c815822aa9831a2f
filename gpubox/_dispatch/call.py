"""Where every public operation goes: to a kernel now, or into a trace."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._arrays import PLAIN, Array, Framework, gpu, in_torch_compile, leading_array, library_of
from .._backends import named_backend
from .operands import as_operand, stack_tensors
from .operation import Operation, execute


def call(operation: Operation, *given: Any) -> Sequence[Array]:
    """The results of an operation, whatever arrays, tensors or tracers it is given."""
    for argument in given:
        if argument is None or type(argument) is np.ndarray or gpu.is_cupy(argument):
            continue
        tensor = leading_array(argument)
        library = library_of(tensor)
        if library is not PLAIN and (
            library.is_symbolic(tensor)
            or (operation.carries_gradient and library.records_gradient(tensor))
        ):
            return _record(operation, cast(Framework, library), tensor, given)
    if in_torch_compile():  # It would swap the backends' NumPy for its own.
        from .tracing import _torch

        return _torch.outside_the_graph(operation, given)
    return execute(operation, given)


def _record(
    operation: Operation, framework: Framework, tensor: Array, given: Sequence[Any]
) -> Sequence[Array]:
    """A call to the kernels if this tracer can hold one, or else the framework's own ops."""
    if operation.backend is not None and not in_torch_compile():
        named_backend(operation.backend)
    tracer = _tracer_of(framework)
    # A kernel would cut the gradient.
    if not operation.carries_gradient and tracer.calls_kernels(operation):
        return tracer.record(operation, given)
    if not operation.has_traced_form:
        raise tracer.refusal(operation)
    tensors = [
        None
        if x is None
        else framework.convert(as_operand(framework, stack_tensors(x, name), name), tensor)
        for name, x in zip(operation.arguments, given, strict=True)
    ]
    operation.check_shapes(*tensors)
    return operation.traced(framework, *tensors)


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
