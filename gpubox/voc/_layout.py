"""Which XML files make a dataset, or one of its splits."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..data import AnnotationError, Finding
from ..data import _splits as splits
from ..data._splits import Index, no_such_split, without_suffix
from ..data._tree import Tree, grouped, home_of, shared_folder, stem, usual_folders

_CLASS_LIST_FLAGS = {"1": True, "0": True, "-1": False}  # 0: the class is there, but difficult


class Layout(NamedTuple):
    """Files by their paths from `folder`."""

    folder: Path
    files: list[str]
    other_splits: list[str]
    unread: list[Finding]


def recognise(tree: Tree) -> str | None:
    """A file that shows the tree to be Pascal VOC."""
    return next((file for file in tree.files(".xml") if _looks_like_voc(tree, file)), None)


def _looks_like_voc(tree: Tree, file: str) -> bool:
    return b"<annotation" in tree.head(file).lower()


def locate(tree: Tree, split: str | None, encoding: str | None) -> Layout:
    """The files to read, in order."""
    if tree.file:
        if split is not None:
            raise no_such_split(split, tree, [])
        return Layout(tree.top, [tree.file], [], [])
    names = tree.by_folder(".xml")
    if not names:
        raise AnnotationError(f"no XML files in {str(tree.top)!r}")
    paths = {f: [f + name for name in sorted(own, key=stem)] for f, own in names.items()}
    # Another program's file at the top does not make the folders below it backups.
    is_stray = len(paths) > 1 and not any(_looks_like_voc(tree, f) for f in paths.get("", ()))
    eligible, usual = usual_folders(folder for folder in paths if folder or not is_stray)
    files = whole = [file for folder in usual for file in paths[folder]]
    if split is None:
        outside = (file for folder in sorted(paths.keys() - usual) for file in paths[folder])
        read, left = (
            usual,
            [Finding(f, None, "outside the usual folders") for f in outside],
        )
    else:
        read = eligible
        files, left = _split(tree, {folder: paths[folder] for folder in eligible}, split, encoding)
    shared = shared_folder(read)
    others = sorted(set(whole).difference(files))
    files, others = ([file.removeprefix(shared) for file in part] for part in (files, others))
    return Layout(tree.top / shared, files, others, left)


def _split(
    tree: Tree, paths: dict[str, list[str]], split: str, encoding: str | None
) -> tuple[list[str], list[Finding]]:
    """A split is listed in `ImageSets`, or else is a folder, or else is listed elsewhere."""
    homes = grouped((home_of(folder), file) for folder, files in paths.items() for file in files)
    lists = {home: _split_lists(tree.top / home) for home in homes}
    own = {home: known[split] for home, known in lists.items() if split in known}
    folders = splits.split_folders(paths, split)
    if folders and not any("ImageSets" in path.parts[-3:] for path in own.values()):
        return [file for folder in folders for file in paths[folder]], []
    if not own:
        parts = (part for folder in paths for part in folder.split("/"))
        raise no_such_split(split, tree, [*parts, *(name for k in lists.values() for name in k)])

    files = []
    for home, path in own.items():
        index = Index(file.removeprefix(home) for file in homes[home])
        files += [home + file for file in _listed(path, index, encoding)]
    reason = f"its folder has no split {split!r}"
    return files, [Finding(file, None, reason) for h in homes if h not in own for file in homes[h]]


def _split_lists(home: Path) -> dict[str, Path]:
    """The text files around a folder of annotations by name; of two, the likelier list."""
    roots = home.parent, home
    patterns = [(root, "ImageSets/Main") for root in roots]
    # The other folders of a VOC root list other tasks' images.
    if not any((root / main).is_dir() for root, main in patterns):
        patterns = [(root, f"ImageSets/{task}") for root in roots for task in ("*", ".")]
    patterns = [*((root, ".") for root in roots), *patterns]
    found = (path for root, place in patterns for path in sorted(root.glob(f"{place}/[!.]*.txt")))
    return {path.stem: path for path in found}


def _listed(path: Path, index: Index, encoding: str | None) -> Iterator[str]:
    """The file of each line. One that is missing gets a name, for the reader to report."""
    lines = splits.read_list(path, encoding)
    # A per-class list has a flag after each id, but a plain id may end in " 1" too.
    rows = [line.rsplit(maxsplit=1) for line in lines]
    flagged = all(len(row) == 2 and row[1] in _CLASS_LIST_FLAGS for row in rows)
    if flagged and len(lines[0].split()) < 4 and not all(map(index.listed, lines)):
        lines = [image_id for image_id, flag in rows if _CLASS_LIST_FLAGS[flag]]
        if not lines:
            raise AnnotationError(f"{str(path)!r} lists no images")
    for line in lines:
        if not (file := index.listed(line)):
            entry = _entry(line)
            missing = *splits.own_folders(entry), without_suffix(entry.rpartition("/")[2])
            file = index.listed(entry) or "/".join(missing) + ".xml"
        yield file


def _entry(line: str) -> str:
    """The word that names the annotation, where a line also has its image or some numbers."""
    first, *rest = line.split()
    if rest and without_suffix(first) != first and rest[-1].lower().endswith(".xml"):
        return rest[-1]
    return first if all(word.lstrip("-").isdigit() for word in rest) else line
