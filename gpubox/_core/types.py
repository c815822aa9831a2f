"""The types in public signatures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

BackendName = Literal["cuda", "numba", "numpy", "portable"]
AnchorForce = Literal["bipartite", "last", "first", "ties", "ties-last"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]
IouKind = Literal["iou", "giou", "diou", "ciou", "iof"]

# Only a framework's tensor binds these, so NumPy arrays and lists of numbers give the default.
if TYPE_CHECKING:
    import typing_extensions

    ArrayT = typing_extensions.TypeVar("ArrayT", default=NDArray[Any])
    ScalarT = typing_extensions.TypeVar("ScalarT", default=np.floating[Any])
    Array_co = typing_extensions.TypeVar("Array_co", covariant=True, default=Any)
else:
    ArrayT, ScalarT, Array_co = map(TypeVar, ("ArrayT", "ScalarT", "Array_co"))


class TorchTensor(Protocol[Array_co]):
    def detach(self) -> Array_co: ...  # A plain tensor, even of a `Parameter`.


class JaxArray(Protocol[Array_co]):
    def block_until_ready(self) -> Array_co: ...


class HasBoxes(Protocol):
    """`Anchors`, whose layer lies above this one."""

    @property
    def boxes(self) -> NDArray[Any]: ...


ArrayLike: TypeAlias = (
    TorchTensor[ArrayT]
    | JaxArray[ArrayT]
    | NDArray[Any]
    | HasBoxes
    | Sequence["ArrayLike[ArrayT] | float | np.number[Any]"]
)
"""The argument whose library the results are in. Untyped ones, as CuPy's are, give `Any`."""
