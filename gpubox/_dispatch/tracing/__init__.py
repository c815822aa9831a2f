"""Putting a call to the kernels into each framework's graph.

Each module has `calls_kernels(operation)`, `record(operation, given)` and `refusal(operation)`.
"""
