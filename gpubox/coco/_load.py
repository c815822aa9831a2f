"""Loading a COCO dataset."""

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
) -> Dataset:
    """Read a COCO JSON file, or those below a folder, into a `Dataset`.

    Without `classes`, labels count from 1 in the order of the category ids of all splits, which
    `Dataset.category_ids` keeps. Crowds are never boxes: `Dataset.ignore_regions` gives them.
    `split` is a folder or a word in a file's name, such as `"val"` for `instances_val2017.json`.
    The other arguments are those of `gpubox.load`.
    """
    policy = Policy(classes, "keep", on_error)
    options: dict[str, Any] = {"split": split, "images": images, "encoding": encoding}
    table = read(Tree(path), progress=False, all_names=classes is None, **options)
    return Dataset(table, policy)
