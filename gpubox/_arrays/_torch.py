"""PyTorch tensors."""

from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch._subclasses import FakeTensor
from torch.autograd.forward_ad import unpack_dual

from . import _torch_gpu
from ._framework import Framework, ragged_refused
from ._library import Array

_NAMESPACE = SimpleNamespace(
    # The formulas put a constant first, and torch takes one only through `clamp`.
    minimum=lambda a, b: b.clamp(max=a) if isinstance(a, float) else torch.minimum(a, b),
    maximum=lambda a, b: b.clamp(min=a) if isinstance(a, float) else torch.maximum(a, b),
    where=torch.where,
    log=torch.log,
    exp=torch.exp,
    arctan2=torch.arctan2,
    stack=torch.stack,
    astype=lambda x, name: x.to(getattr(torch, name)),
    bitcast=lambda x, name: x.detach().view(getattr(torch, name)),
    count=lambda mask: mask.sum(-1, keepdim=True),
    running_count=lambda mask: mask.cumsum(-1),
)


class Torch(Framework):
    name = "PyTorch"

    def device(self, x: Array) -> int | None:
        return x.device.index if x.is_cuda else None

    def is_on_host(self, x: Array) -> bool:
        return x.is_cpu

    def is_symbolic(self, x: Array) -> bool:
        return (
            torch.compiler.is_dynamo_compiling()
            or type(x) is FakeTensor  # Under `torch.export`.
            or torch._C._are_functorch_transforms_active()  # `torch.func.vmap`, `grad` and so on.
            or torch._C._is_tracing()
        )

    def records_gradient(self, x: Array) -> bool:
        return (x.requires_grad and torch.is_grad_enabled()) or unpack_dual(x).tangent is not None

    def as_list(self, x: Array) -> Array:
        return x.unbind() if x.is_nested else x

    def scope(self, device: int) -> AbstractContextManager[Any]:
        return _torch_gpu.scope(device)

    def unwrap(self, x: Array) -> Array:
        if x.is_nested:
            raise ragged_refused("torch.nested.to_padded_tensor(boxes, 0)")
        if x.dtype is torch.bfloat16:
            x = x.float()
        return _torch_gpu.to_cupy(x) if x.is_cuda else x.numpy(force=True)

    def wrap(self, plain: Array) -> Array:
        return torch.from_numpy(plain) if type(plain) is np.ndarray else _torch_gpu.from_cupy(plain)

    def owns(self, x: Array) -> bool:
        return isinstance(x, torch.Tensor)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).removeprefix("torch.")

    def convert(self, x: Array, like: Array) -> Array:
        # A copy, since torch takes no array that is read-only or has negative strides.
        return (x if self.owns(x) else self.wrap(x.copy())).to(like.device)

    def namespace(self, x: Array) -> Any:
        return _NAMESPACE

    def coordinates(self, boxes: Array) -> Any:
        return boxes.unbind(-1)  # One step back for the gradient, where slices take four.


LIBRARY = Torch()
