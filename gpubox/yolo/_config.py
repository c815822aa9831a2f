"""What a YOLO dataset says about itself: in a YAML file, a Darknet `.data` file, or a name list."""

import os
import re
import reprlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data import AnnotationError
from ..data._classes import MAX_LABEL
from ..data._splits import split_word
from ..data._text import NAME_THE_ENCODING, read_lines, read_named
from ..data._tree import ANNOTATION_FOLDERS, PICTURE_FOLDERS, Tree
from ._text import ROW

MAX_YAML_BYTES = 2**20
YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "labels.txt", "classes.names", "_darknet.labels")

_LIST_SUFFIXES = (".names", *NAME_LISTS)


@dataclass
class Config:
    """Nothing in it is needed."""

    file: Path | None = None
    names: list[str] = field(default_factory=list)  # empty for a number that has none
    root: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders of images, or lists
    keypoint_values: int | None = None  # in each row; 0 if longer rows are known to be polygons


def find_config(tree: Tree, encoding: str | None) -> Config:
    """The configuration in the tree's top folder, or else just above it, or else below it."""
    if tree.file and tree.file.lower().endswith((*YAML_SUFFIXES, ".data")):
        return _read(tree.path, encoding) or Config(tree.path)
    # A YAML file goes before a list of names, which labelling tools overwrite.
    kinds, near = {YAML_SUFFIXES: 1, _LIST_SUFFIXES: 2}, _upwards(tree.top)
    groups = [_listing(place, suffixes) for suffixes in kinds for place in near]
    for suffixes, depth in kinds.items():
        groups.append([tree.top / f for f in tree.files(*suffixes) if 0 < f.count("/") <= depth])
    for paths in groups:
        if config := _agreed([path for path in paths if _may_describe(tree, path)], encoding):
            if tree.file or paths[0].parent != tree.top:
                config.splits = {}  # The user has chosen a part already.
            return config
    return Config()


def _listing(place: Path, suffixes: tuple[str, ...]) -> list[Path]:
    names = os.listdir(place) if os.access(place, os.R_OK) else []  # noqa: PTH208
    return sorted(place / n for n in names if n[0] != "." and n.lower().endswith(suffixes))


def _upwards(folder: Path) -> list[Path]:
    """The folder, and those above it as far as the dataset evidently goes."""
    places = [folder]
    inner = (*ANNOTATION_FOLDERS, *PICTURE_FOLDERS)
    for _ in range(3):
        name, above = places[-1].name, places[-1].parent
        if not (name in inner or above.name in inner or split_word(name) or name.startswith("obj")):
            break
        places.append(above)
    return places


def _agreed(paths: list[Path], encoding: str | None) -> Config | None:
    """What the files say, which must be the same."""
    configs = [config for path in paths if (config := _read(path, encoding))]
    for other in configs[1:]:
        if (other.names, other.splits) != (configs[0].names, configs[0].splits):
            files = f"{str(configs[0].file)!r} and {str(other.file)!r}"
            cure = "give the path of one" if other.splits else "remove the wrong one"
            raise AnnotationError(f"{files} describe the dataset differently; {cure}")
    return configs[0] if configs else None


def _may_describe(tree: Tree, path: Path) -> bool:
    """Neither another program's YAML file, with its faults, nor the labels of `classes.jpg`."""
    head = tree.head(path, MAX_YAML_BYTES)
    if path.suffix.lower() in YAML_SUFFIXES:
        return bool(re.search(rb"\b(names|nc)\b", head)) or not os.access(path, os.R_OK)
    return not ROW.match(head)


def _read(path: Path, encoding: str | None) -> Config | None:
    """None for a file about something else, such as a network."""
    suffix = path.suffix.lower()
    if suffix == ".data":
        pairs = (line.partition("=") for line in read_lines(path, encoding))
        fields = {key.strip(): value.strip() for key, _, value in pairs}
    elif suffix in YAML_SUFFIXES:
        fields = _read_yaml(path, encoding)
    else:
        is_list = suffix == ".names" or path.name.lower() in NAME_LISTS
        return Config(path, names) if is_list and (names := _read_names(path, encoding)) else None
    splits = {
        key: [entry for entry in ([value] if isinstance(value, str) else value) if _is_path(entry)]
        for key, value in fields.items()
        if split_word(key) and isinstance(value, str | list)
    }
    if "names" not in fields and not (splits and "nc" in fields):
        return None
    return Config(
        path,
        _names(fields.get("names", []), path, encoding),
        fields["path"] if _is_path(fields.get("path")) else "",
        {key: entries for key, entries in splits.items() if entries},
        _keypoint_values(fields, path),
    )


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value not in ("", "~", "null") and "\0" not in value


def _read_yaml(path: Path, encoding: str | None) -> dict[str, Any]:
    import yaml

    content = read_named(path, MAX_YAML_BYTES)
    try:
        # This loader builds only strings, lists and mappings, so a class may be called `no`.
        fields = yaml.load(content.decode(encoding) if encoding else content, yaml.BaseLoader)
    except RecursionError:
        problem = f"{str(path)!r} is nested deeper than Python's recursion limit"
        raise AnnotationError(problem) from None
    except (UnicodeError, yaml.reader.ReaderError) as error:
        problem = f"cannot decode {str(path)!r} ({error.reason})"  # type: ignore[union-attr]
        raise AnnotationError(problem, NAME_THE_ENCODING) from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise AnnotationError(f"{str(path)!r} is broken YAML ({cause})") from None
    return fields if isinstance(fields, dict) else {}


def _read_names(path: Path, encoding: str | None) -> list[str]:
    names = read_lines(path, encoding)
    while names and not names[-1]:
        names.pop()
    if "" in names:
        raise AnnotationError(
            f"line {names.index('') + 1} of {str(path)!r} is empty, so the numbers of the classes "
            "after it are in doubt; remove it, or give it a name"
        )
    return names


def _names(given: Any, path: Path, encoding: str | None) -> list[str]:
    """From a list, a mapping of number to name, or the path of a name list."""
    if isinstance(given, str):
        places = path.parent / given, path.with_name(Path(given).name or "names")
        for place in filter(Path.is_file, places):
            return _read_names(place, encoding)
    if isinstance(given, dict) and all(key.isdecimal() and len(key) < 7 for key in given):
        by_number = {int(key): name for key, name in given.items()}
        given = [by_number.get(k, "") for k in range(max(by_number, default=-1) + 1)]
    if isinstance(given, list) and len(given) <= MAX_LABEL and all(type(n) is str for n in given):
        return [name.strip() for name in given]
    raise AnnotationError(
        f"`names` in {str(path)!r} must be a list, a mapping of number to name, or a file that "
        f"exists; got {reprlib.repr(given)}"
    )


def _keypoint_values(fields: dict[str, Any], path: Path) -> int | None:
    match fields.get("kpt_shape"):
        case None:
            return 0 if fields.get("task") in ("segment", "obb") else None
        case [str(points), "2" | "3" as values] if points.isdecimal() and len(points) < 7:
            return int(points) * int(values)
    raise AnnotationError(f"`kpt_shape` in {str(path)!r} must be like [17, 3]")
