"""PyTorch tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from . import gpu
from ._library import Array, Library

_NAMESPACE = SimpleNamespace(
    # The formulas put a constant first, and torch takes one only through `clamp`.
    minimum=lambda a, b: b.clamp(max=a) if isinstance(a, float) else torch.minimum(a, b),
    maximum=lambda a, b: b.clamp(min=a) if isinstance(a, float) else torch.maximum(a, b),
    where=torch.where,
    log=torch.log,
    exp=torch.exp,
    arctan2=torch.arctan2,
    stack=torch.stack,
)


class Torch(Library):
    name = "PyTorch"

    def device(self, x: Array) -> int | None:
        return x.device.index if x.is_cuda else None

    def records_gradient(self, x: Array) -> bool:
        return x.requires_grad and torch.is_grad_enabled()

    @contextmanager
    def scope(self, device: int) -> Iterator[None]:
        stream = torch.cuda.current_stream(device)
        with gpu.use_device(device), gpu.cupy().cuda.Stream.from_external(stream):
            yield

    def unwrap(self, x: Array) -> Array:
        if x.dtype is torch.bfloat16:
            x = x.float()
        return gpu.view(x.detach()) if x.is_cuda else x.numpy(force=True)

    def wrap(self, plain: Array) -> Array:
        return torch.from_numpy(plain) if type(plain) is np.ndarray else torch.from_dlpack(plain)

    def owns(self, x: Array) -> bool:
        return isinstance(x, torch.Tensor)

    def is_float64(self, x: Array) -> bool:
        return x.dtype is torch.float64

    def to_float(self, x: Array, like: Array, wide: bool) -> Array:
        if not self.owns(x):
            x = self.wrap(x.astype("f8" if wide else "f4"))
        return x.to(like.device, torch.float64 if wide else torch.float32)

    def namespace(self, x: Array) -> Any:
        return _NAMESPACE


LIBRARY = Torch()
