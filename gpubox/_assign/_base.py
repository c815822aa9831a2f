"""What every assigner is to its user: settings that can be read and pickled, and not changed."""

from typing import Any

from .._backends import named_backend
from .._dispatch.operation import Operation


class BaseAssigner:
    """A subclass builds its `Operation` from its arguments, and calls it.

    The operation's fields are named as the arguments are, so they serve as the attributes.
    """

    _operation: Any

    def __init__(self, operation: Operation) -> None:
        if operation.backend is not None:
            named_backend(operation.backend)
        if operation.wanted_device not in (None, "cpu"):
            named_backend("cuda")
        self._operation = operation

    def _arguments(self) -> dict[str, Any]:
        """What would build this assigner again."""
        return {name: getattr(self, name) for name in self._operation.__match_args__}

    def __getattr__(self, name: str) -> Any:
        if name != "_operation" and name in self._operation.__match_args__:
            return getattr(self._operation, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._operation.__match_args__})

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_operation" and name in self._setting_names():
            raise AttributeError(f"{name} cannot be changed: build a new {type(self).__name__}")
        object.__setattr__(self, name, value)

    def _setting_names(self) -> tuple[str, ...]:
        return getattr(vars(self).get("_operation"), "__match_args__", ())

    def __getstate__(self) -> dict[str, Any]:
        added = {name: x for name, x in vars(self).items() if name not in ("_operation", "_points")}
        return self._arguments() | ({"attributes": added} if added else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state.pop("attributes", {}))
        # The constructor of gpubox's own class: a user's subclass may take other arguments.
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("gpubox."))
        own.__init__(self, **state)  # type: ignore[misc]

    def __repr__(self) -> str:
        words = (
            f"<{len(value)} {name}>" if hasattr(value, "shape") else f"{name}={value!r}"
            for name, value in self._arguments().items()
        )
        return f"{type(self).__name__}({', '.join(words)})"
