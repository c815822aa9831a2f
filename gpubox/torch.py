"""Import this before `torch.export.load` of a program that calls gpubox: it registers the op."""

from ._dispatch.tracing import _torch  # noqa: F401
