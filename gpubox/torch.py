"""Import this before `torch.export.load` of a program that calls gpubox: it registers its ops."""

from ._dispatch.tracing import _torch_op  # noqa: F401
