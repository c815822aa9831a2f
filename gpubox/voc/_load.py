"""Loading a Pascal VOC dataset."""

from typing import Literal

from ..data import Dataset
from ..data._classes import Classes, ClassMap
from ..data._policy import Policy, classes_error
from ..data._table import Table
from ..data._tree import AnyPath, Tree
from ._labels import VOC_LABELS
from ._read import read


def load(
    path: AnyPath,
    classes: Classes | None = None,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    origin: int = 1,
    difficult: Literal["keep", "drop", "ignore"] = "keep",
    encoding: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    progress: bool = False,
) -> Dataset:
    """Read Pascal VOC annotations into a `Dataset`.

    The default for `classes` is `VOC_LABELS`, and then other classes are an error. The arguments
    are otherwise those of `gpubox.load`.
    """
    policy = Policy(VOC_LABELS if classes is None else classes, difficult, on_error)
    table = read(
        Tree(path), split=split, images=images, origin=origin, encoding=encoding, progress=progress
    )
    if classes is None:
        require_voc_classes(table, policy)
    return Dataset(table, policy)


def require_voc_classes(table: Table, policy: Policy) -> None:
    """Refuse to skip a user's own classes merely because none were named."""
    if ClassMap(VOC_LABELS).unknown(table.names):
        raise classes_error(policy.usable(table), "some are not Pascal VOC's")
