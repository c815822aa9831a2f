"""PyTorch tensors."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as compat
from torch.autograd.forward_ad import unpack_dual

from . import _torch_gpu, gpu, private
from ._adapter import Array, Combine, State
from ._framework import Framework, ragged_refused
from ._memory import dtype_named
from .versions import require_version

require_version("PyTorch", torch.__version__)

_FakeTensor = private.torch_fake_tensor_type()
under_torch_func = private.torch_func_test()


def _taking_numbers(op: Callable[..., Array], clamp: Callable[..., Array]) -> Callable[..., Array]:
    def call(a: Any, b: Any) -> Array:
        if isinstance(a, (int, float)):
            return clamp(b, a)
        return clamp(a, b) if isinstance(b, (int, float)) else op(a, b)

    return call


_NAMESPACE = SimpleNamespace(
    **{name: getattr(compat, name) for name in compat.__all__ if name.isidentifier()}
    # array-api-compat makes a tensor of a number, which on a GPU is an upload.
    | {
        "maximum": _taking_numbers(torch.maximum, torch.clamp_min),
        "minimum": _taking_numbers(torch.minimum, torch.clamp_max),
        "fmax": lambda number, x: torch.where(x > number, x, number),
        # Dynamo cannot trace its own.
        "cumulative_sum": lambda x, axis, dtype=None: x.cumsum(axis, dtype=dtype),
        "unstack": lambda x, axis=0: x.unbind(axis),  # Its own fails under `vmap`.
        "take_along_axis": lambda x, indices, axis=-1: x.take_along_dim(indices.long(), axis),
    }
)
_REDUCTIONS = {"add": "sum", "max": "amax", "min": "amin"}


class _AnyAtAll(torch.autograd.Function):
    """`any`, also over the axes that `vmap` hides, so that Python can branch on it."""

    @staticmethod
    def forward(mask: Array) -> Array:
        return mask.any()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, mask: Array) -> tuple[Array, None]:
        return _AnyAtAll.apply(mask), None


class _Bits(torch.autograd.Function):
    """`x.view(dtype)`, for which `vmap` in torch 2.4 has no rule."""

    @staticmethod
    def forward(x: Array, dtype: Any) -> Array:
        return x.view(dtype)

    @staticmethod
    def setup_context(*_: Any) -> None:
        """There is no gradient."""

    @staticmethod
    def vmap(_: Any, axes: Any, x: Array, dtype: Any) -> tuple[Array, int]:
        return _Bits.apply(x, dtype), axes[0]


class Torch(Framework):
    name = "PyTorch"
    xp = _NAMESPACE

    def device(self, x: Array) -> int | None:
        return x.get_device() if x.is_cuda and not torch.version.hip else None  # ROCm says CUDA.

    def is_on_host(self, x: Array) -> bool:
        return x.is_cpu

    def is_symbolic(self, x: Array) -> bool:
        return (
            torch.compiler.is_dynamo_compiling()
            or type(x) is _FakeTensor
            or under_torch_func()
            or torch.jit.is_tracing()
        )

    def has_values(self, x: Array) -> bool:
        return not (self.is_symbolic(x) or x.is_meta)

    def records_gradient(self, x: Array) -> bool:
        return (x.requires_grad and torch.is_grad_enabled()) or unpack_dual(x).tangent is not None

    def as_list(self, x: Array) -> Array:
        return x.unbind() if x.is_nested else x

    def scope(self, device: int) -> gpu.Scope:
        return _torch_gpu.Scope(device)

    def stream(self, scope: gpu.Scope) -> Any:
        return _torch_gpu.current_stream(scope.device)

    def declared_format(self, x: Array) -> tuple[str | None, Array]:
        if type(x) is torch.Tensor or not hasattr(x, "canvas_size") or not hasattr(x, "format"):
            return None, x
        return x.format.name.lower(), x.as_subclass(torch.Tensor)  # torchvision's `BoundingBoxes`.

    def unwrap(self, x: Array) -> Array:
        if type(x) is not torch.Tensor:
            x = self._as_xyxy(x)
        if x.is_nested:
            raise ragged_refused("torch.nested.to_padded_tensor(boxes, 0)")
        if self.device(x) is not None:
            return _torch_gpu.to_cupy(x)
        if x.dtype is torch.bfloat16:
            return x.detach().view(torch.int16).numpy(force=True).view(dtype_named("bfloat16"))
        return x.numpy(force=True)

    def _as_xyxy(self, x: Array) -> Array:
        declared, x = self.declared_format(x)
        if declared not in (None, "xyxy"):
            raise ValueError(
                f"these BoundingBoxes are {str(declared).upper()}, and gpubox takes xyxy. "
                "Convert them with box_convert, or with ConvertBoundingBoxFormat('XYXY')"
            )
        return x

    def wrap(self, plain: Array) -> Array:
        if type(plain) is not np.ndarray:
            return torch.from_dlpack(plain)
        if plain.dtype.kind == "V":
            return torch.from_numpy(plain.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(plain)

    def owns(self, x: Array) -> bool:
        return isinstance(x, torch.Tensor)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).removeprefix("torch.")

    def convert(self, x: Array, like: Array) -> Array:
        if self.owns(x):
            return self._as_xyxy(x).to(like.device)
        # A copy, since torch takes no array that is read-only or has negative strides.
        is_too_wide = like.is_mps and x.dtype == np.float64
        copy = x.astype(np.float32) if is_too_wide else x.copy()
        is_traced = torch.compiler.is_dynamo_compiling()
        return (torch.from_numpy(copy) if is_traced else self.wrap(copy)).to(like.device)

    def keep_beside(self, constant: Array, like: Array) -> Array:
        with torch.inference_mode(False):  # Or autograd could not use it later.
            return self.convert(constant, like)

    def stop_gradient(self, x: Array) -> Array:
        return x.detach()

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        last = logits.shape[-1] - 1  # Past it, `gather` would end a GPU's process.
        own = logits.log_softmax(-1).gather(-1, labels.long().clamp_max(last)[..., None])
        return own[..., 0] * torch.where(labels > last, torch.nan, -1.0)

    def reinterpret(self, x: Array, dtype: Any) -> Array:
        if not torch.compiler.is_dynamo_compiling() and under_torch_func():
            return _Bits.apply(x.detach(), dtype)
        return x.detach().view(dtype)

    def coordinates(self, boxes: Array) -> Any:
        if boxes.device.type == "lazy":  # What is computed from `unbind` would land on the CPU.
            return tuple(boxes[..., side] for side in range(4))
        parts = boxes.unbind(-1)
        return _fresh(parts) if torch.compiler.is_compiling() else parts  # A loop may read them.

    def full(self, shape: tuple[Any, ...], value: Any, dtype: Any, like: Array) -> Array:
        return torch.full(shape, value, dtype=dtype, device=like.device)

    def arange(self, count: Any, like: Array) -> Array:
        return torch.arange(count, dtype=torch.int32, device=like.device)

    def loop(self, more: Callable[..., Array], step: Callable[..., State], state: State) -> State:
        if torch.compiler.is_compiling():
            return tuple(
                torch.while_loop(
                    lambda *now: more(*now).any(), lambda *now: _fresh(step(*now)), _fresh(state)
                )
            )
        if torch.jit.is_tracing():
            raise TypeError(
                "torch.jit.trace would fix a loop's length to that of its example. Use torch.export"
            )
        if state[0].is_meta or type(state[0]) is _FakeTensor:  # There are only shapes.
            return tuple(step(*state))
        while _AnyAtAll.apply(more(*state)):
            state = step(*state)
        return tuple(state)

    def take(self, x: Array, indices: Array) -> Array:
        rest = x.shape[2:]
        places = indices.long()[..., None].flatten(1)[(..., *(None for _ in rest))]
        return x.gather(1, places.expand(-1, -1, *rest)).reshape(*indices.shape, *rest)

    def scatter(
        self, target: Array, indices: Array, values: Array, mask: Array, combine: Combine = "set"
    ) -> Array:
        places = torch.where(mask, indices, target.shape[1]).long()[..., None].flatten(1)
        values = values[..., None].flatten(1)
        wider = torch.nn.functional.pad(target, (0, 1))  # The spare place takes what is masked.
        if combine == "set":
            return wider.scatter(1, places, values)[:, :-1]
        return wider.scatter_reduce(1, places, values, _REDUCTIONS[combine])[:, :-1]

    def top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        values, indices = x.sort(dim=-1, descending=True, stable=True)  # `topk` is not stable.
        return values[..., :k], indices[..., :k].int()

    def can_reinterpret(self) -> bool:
        return not is_exporting_to_onnx()

    def select_top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        if not is_exporting_to_onnx():
            return self.top_k(x, k)
        values, indices = x.topk(k)  # ONNX has no stable sort, but its TopK is stable.
        return values, indices.int()


@private.constant_under_torch_compile  # Dynamo, which traces a loop's body, would answer False.
def is_exporting_to_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def _fresh(state: State) -> State:
    """`while_loop` wants arrays that share no memory, with the same strides in every turn."""
    return tuple(x.clone(memory_format=torch.contiguous_format) for x in state)


LIBRARY = Torch()
