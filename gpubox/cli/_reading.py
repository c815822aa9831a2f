"""The options that name a dataset, and the dataset that they describe."""

import argparse
import csv
from pathlib import Path
from typing import get_args

from .._load import FORMATS, format_of, read
from ..data import Dataset
from ..data._classes import trimmed
from ..data._policy import Difficult, Policy
from ..data._tree import Request, Tree


def add_options(parser: argparse.ArgumentParser, default_classes: str = "the files' own") -> None:
    """The arguments of `gpubox.load`."""
    parser.add_argument("path", type=Path, help="a VOC, COCO or YOLO dataset: a folder or a file")
    add = parser.add_argument_group("reading").add_argument
    add("--format", choices=FORMATS, help="where the files could be of two formats")
    add("--split", metavar="NAME", help="read only one list or folder of images, such as train")
    add("--images", type=Path, metavar="FOLDER", help="where the pictures are, if not found")
    add(
        "--classes",
        type=_names,
        metavar="A,B,C",
        help=f"class names, numbered from 1 (default: {default_classes})",
    )
    add("--origin", type=int, choices=(0, 1), help="the first pixel in VOC files (default: 1)")
    add(
        "--difficult",
        choices=get_args(Difficult),
        default="keep",
        help="train on difficult boxes, drop them, or ignore their anchors (default: keep)",
    )
    add("--encoding", metavar="NAME", help="of files that are not UTF-8, such as gbk")


def _names(text: str) -> list[str]:
    """Names between commas or on lines of their own, as from `"$(cat classes.txt)"`."""
    rows = csv.reader(trimmed(text).splitlines(), skipinitialspace=True)
    return [name for row in rows for name in row]


def load(args: argparse.Namespace, *, for_training: bool = False) -> Dataset:
    """The dataset as far as it can be read. Sets `args.origin` to the one in force.

    Labels `for_training` must not depend on which files are there, so bad files then stop it as
    `args.on_error` says, and VOC files without `--classes` must have VOC's own.
    """
    tree = Tree(args.path)
    kind = format_of(tree, args.format)
    classes = args.classes or None
    if classes and "" in classes:
        raise ValueError("classes must be names, but one is empty")
    as_voc = for_training and kind == "voc" and classes is None
    if as_voc:
        from ..voc import VOC_LABELS
        from ..voc._read import require_voc_classes

    on_error = args.on_error if for_training else "skip"
    policy = Policy(
        VOC_LABELS if as_voc else classes, args.difficult, on_error, may_skip_all=not for_training
    )
    options = args.split, args.images, args.encoding
    table = read(tree, kind, Request(*options, True, policy.classes is None, args.origin))
    if as_voc:
        require_voc_classes(table, policy)
    args.origin = table.origin
    return Dataset(table, policy)
