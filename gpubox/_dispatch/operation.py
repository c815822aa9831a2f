"""The one description of an operation, and running it on arrays that have values."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .._arrays import Adapter, Array
from .route import Route

Spec = tuple[tuple[Any, ...], np.dtype[Any]]
"""A result's shape and dtype. A size of None is unknown."""


class Operation(ABC):
    """What gpubox knows of one kind of call. `call` derives the rest, for each library and tracer.

    A subclass is built from the call's settings, by name, and is usually a dataclass of them. They
    are Python literals, so that a graph can hold them; only `anchors` is `PreparedAnchors`.
    Exported programs hold `name` and the names of settings and arguments: those are public.
    """

    __slots__ = ()

    name: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]]
    """The names of the array arguments."""
    optional: ClassVar[tuple[str, ...]] = ()
    """Those that may be None."""
    ragged: ClassVar[tuple[str, ...]] = ()
    """Those that may be lists of images, each with its own number of rows."""
    takes_one_image: ClassVar[bool] = False
    """Whether a first argument of two axes is one image. `portable` then gets a batch of one."""
    poison: ClassVar[tuple[Any, ...]] = ()
    """What fills each result, unless None, if the input is bad and nothing can be raised."""
    feeds_training: ClassVar[bool] = False
    """Whether it belongs in input pipelines and training steps, and not in a model to ship."""
    carries_gradient: ClassVar[bool] = False
    """Whether gradients flow through it."""
    differentiable: ClassVar[int] = 0
    """How many of the first arguments get a gradient from `backward`."""
    has_varying_length: ClassVar[bool] = False
    """Whether values decide how many rows the results have."""
    __match_args__: ClassVar[tuple[str, ...]]

    backend: Any

    _kinds: ClassVar[dict[str, type["Operation"]]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Operation._kinds[cls.name] = cls

    @staticmethod
    def named(name: str) -> type["Operation"]:
        return Operation._kinds[name]

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}

    @property
    def synchronizes(self) -> bool:
        """Whether every call on a GPU does, so that none can be captured."""
        return False

    @property
    def wanted_device(self) -> str | None:
        """Where the results are to be left, for an operation with a `device` setting."""
        return getattr(self, "device", None)

    def lead(self, *given: Any) -> Any:
        """The argument whose library and device the results follow."""
        return given[0]

    def take(self, route: Route, *given: Any) -> Sequence[Array]:
        """The arguments as NumPy or CuPy arrays."""
        return [
            None if x is None and name in self.optional else route.take(x, name)
            for name, x in zip(self.arguments, given, strict=True)
        ]

    @abstractmethod
    def check_shapes(self, *arrays: Any) -> None:
        """Raise unless the arguments fit together. Each has only a `shape` and a `dtype`."""

    @abstractmethod
    def results(self, *arrays: Any) -> Sequence[Spec]:
        """What the call gives, from the same. A varying length is given at its longest."""

    @abstractmethod
    def run(self, route: Route, results: Sequence[Array], *arrays: Any) -> int | None:
        """Check the values, and have the route's backend fill `results`, which are not empty.

        If `has_varying_length`, give the number of rows filled.
        """

    def portable(self, library: Adapter, *arrays: Any) -> Sequence[Array]:
        """The same results in a library's own ops, from its own arrays. Lists come padded."""
        raise NotImplementedError

    def judge(self, library: Adapter, *arrays: Any) -> Any:
        """The `Verdict` of the checks on what `portable` takes, or None if there are none."""
        return None

    def backward(self) -> "Operation":
        """The gradients of the first result, for an operation that is `differentiable`.

        It takes this one's arguments, its other results, and the first result's own gradient or
        None for 1. Both operations are hashable. `portable` need give only the first result.
        """
        raise NotImplementedError


def execute(
    operation: Operation, given: Sequence[Any], buffers: Sequence[Array] | None = None
) -> Sequence[Array]:
    """An operation's results in the caller's library, or in `buffers` on the backend's device."""
    route = Route(operation.lead(*given), operation.backend, operation.wanted_device)
    scope = route.scope and route.scope.__enter__()  # On the host, `with` would only cost time.
    try:
        arrays = operation.take(route, *given)
        operation.check_shapes(*arrays)
        results = buffers or route.allocate(operation.results(*arrays))
        rows = operation.run(route, results, *arrays) if results[0].size else None
        return route.hand_back(results, rows)
    finally:
        if scope:
            scope.__exit__(None, None, None)
