"""Loading a YOLO dataset."""

from typing import Any, Literal

from ..data import Dataset
from ..data._classes import Classes
from ..data._policy import Policy
from ..data._tree import AnyPath, Tree
from ._read import read


def load(
    path: AnyPath,
    classes: Classes | None = None,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    encoding: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    progress: bool = False,
) -> Dataset:
    """Read YOLO labels into a `Dataset`, from a folder, a YAML file, a list or one label file.

    Class `k` is label `k + 1`. A polygon gives its hull, and a picture without a label file is an
    image without boxes. No picture is opened until its size is needed. If the files name no
    classes, `classes` names their numbers in order. The arguments are those of `gpubox.load`.
    """
    policy = Policy(classes, "keep", on_error)
    options: dict[str, Any] = {"split": split, "images": images, "encoding": encoding}
    table = read(Tree(path), progress=progress, all_names=classes is None, **options)
    return Dataset(table, policy)
