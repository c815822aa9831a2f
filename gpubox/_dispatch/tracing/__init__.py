"""Putting a call to the kernels into each framework's graph.

Each module has `calls_kernels(operation, given)` and `record(operation, given)`. For an operation
with a backward pass, `with_backward(operation, tensors)` gives the first result where
`differentiates_kernels(operation, tensors)`. All else, a second derivative too, is portable.
"""
