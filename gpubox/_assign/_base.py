"""What every assigner is: a dataclass of settings that can be read and pickled, and not changed."""

from abc import abstractmethod
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from .._backends import named_backend
from .._core.stored import unversioned, versioned
from .._core.types import BackendName
from .._dispatch.anchors import PreparedAnchors
from .._dispatch.operation import Operation
from .._dispatch.route import check_device

_SHARED = "device", "backend", "check"


class Assignment(Operation):
    """An assigner's call. It holds the assigner's settings, and what has been derived from them."""

    ragged = "boxes", "labels", "ignore_regions"
    takes_one_image = feeds_training = True

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self.anchors: PreparedAnchors = settings.get("anchors")  # type: ignore[assignment]
        self.device, self.backend = settings["device"], settings["backend"]
        self.check: bool = settings["check"]

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings


@dataclass(kw_only=True, eq=False, repr=False)
class BaseAssigner:
    """A subclass declares its settings as fields, and checks them in `_prepare`."""

    device: str | None = None
    """"cuda" or like "cuda:1" takes host arrays, and leaves the targets on that GPU."""
    backend: BackendName | None = None
    """By default, the fastest for the data's device."""
    check: bool = True
    """Whether bad input is refused. If not, a bad box is padding."""
    _operation: Any = field(init=False)

    def __post_init__(self) -> None:
        self.device, self.check = check_device(self.device, self.backend), bool(self.check)
        if self.backend is not None:
            named_backend(self.backend)
        if self.device not in (None, "cpu"):
            named_backend("cuda")
        self._operation = self._prepare()

    @abstractmethod
    def _prepare(self) -> Assignment:
        """Check the settings, put each in its usual form, and give the operation that has them."""

    def _settings(self) -> dict[str, Any]:
        """What would build this assigner again."""
        own = sorted(
            fields(_own_class(self)), key=lambda each: (bool(each.kw_only), each.name in _SHARED)
        )
        return {each.name: getattr(self, each.name) for each in own if each.init}

    if not TYPE_CHECKING:  # Or a checker would take any attribute's name.

        def __setattr__(self, name: str, value: Any) -> None:
            if "_operation" in vars(self) and name in self._settings():
                raise AttributeError(f"{name} cannot be changed: build a new {type(self).__name__}")
            object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        own = {each.name for each in fields(_own_class(self))}
        added = {name: x for name, x in vars(self).items() if name not in own}
        return versioned(self._settings() | ({"attributes": added} if added else {}))

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings = unversioned(state, type(self).__name__)
        vars(self).update(settings.pop("attributes", {}))
        _own_class(self).__init__(self, **settings)

    def __repr__(self) -> str:
        words = (
            f"<{len(value)} {name}>" if hasattr(value, "shape") else f"{name}={value!r}"
            for name, value in self._settings().items()
        )
        return f"{type(self).__name__}({', '.join(words)})"


def _own_class(assigner: BaseAssigner) -> Any:
    """The class of gpubox's that it is: a user's subclass may take other arguments."""
    return next(kind for kind in type(assigner).__mro__ if kind.__module__ == "gpubox")
