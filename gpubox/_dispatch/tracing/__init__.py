"""Putting a call to the kernels into each framework's graph.

Each module has `calls_kernels(operation)`, `record(operation, given)` and `refusal(operation)`.
For an operation with a backward pass, `with_backward(operation, tensors)` gives the first result
where `differentiates_kernels(operation, tensors)`. A second derivative is the traced form's.
"""
