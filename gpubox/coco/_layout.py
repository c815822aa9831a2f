"""Which JSON files make a dataset, or one of its splits, and where their pictures are."""

import re
from pathlib import Path

from ..data import AnnotationError, Hint
from ..data._splits import in_split, no_such_split, split_word
from ..data._tree import PICTURE_FOLDERS, AnyPath, Tree, picture_folders, stem

_GLANCE = 2**16
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def recognise(tree: Tree) -> str | None:
    """A file that shows the tree to be COCO."""
    return next((file for file in tree.files(".json") if _looks_like_coco(tree, file)), None)


def _looks_like_coco(tree: Tree, file: str) -> bool:
    """By its two ends, since its lists come in any order and may be long."""
    ends = tree.head(file, _GLANCE)
    if len(ends) == _GLANCE:
        with (tree.top / file).open("rb") as stream:
            stream.seek(-_GLANCE, 2)
            ends += stream.read()
    ends = ends.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    lists = sum(key in ends for key in (b'"images"', b'"annotations"', b'"categories"'))
    has_records = b'"file_name"' in ends or b'"image_id"' in ends
    return ends.startswith(b"{") and lists + has_records >= 2


def locate(tree: Tree, split: str | None) -> list[str]:
    """The files to read: one, or one for each split."""
    files = [tree.file] if tree.file else tree.files(".json")
    if not files:
        raise AnnotationError(f"no JSON files in {str(tree.top)!r}")
    # If none looks right, reading one will tell why.
    files = [file for file in files if _looks_like_coco(tree, file)] or files
    files = [file for file in files if not Path(file).name.startswith(_OTHER_TASKS)] or files
    names = {file: _names(file) for file in files}
    if split is not None:
        whole = [file for file in files if split in names[file][:2]]
        files = whole or in_split(names, split)
        if not files:
            raise no_such_split(split, tree, (_split_name(own) for own in names.values()))

    words = [split_word(_split_name(names[file])) for file in files]
    if len(files) > 1 and (None in words or "trainval" in words or len(set(words)) < len(words)):
        listing = ", ".join(map(repr, files[:10])) + ", ..." * (len(files) > 10)
        choose = Hint("Give the path of one, or choose by a part of its name with {}", "split")
        raise AnnotationError(f"{str(tree.top)!r} has several COCO files: {listing}", choose)
    return files


def other_splits(tree: Tree, chosen: list[str]) -> list[str]:
    """The files whose paths differ from a chosen one's only in the name of the split."""
    if tree.file:
        return []
    patterns = {_without_split(file) for file in chosen}
    others = (file for file in tree.files(".json") if file not in chosen)
    return [file for file in others if _without_split(file) in patterns]


def _without_split(file: str) -> str:
    return re.sub(r"[^\W_]+", lambda word: "*" if split_word(word[0]) else word[0], file)


def _names(file: str) -> list[str]:
    """What a split may call a file: its path, its stem, or any folder or word of them."""
    parts = stem(file).split("/")
    return [stem(file), parts[-1], *parts[:-1], *re.split(r"[\W_]+", stem(file))]


def _split_name(names: list[str]) -> str:
    return next(filter(split_word, names), names[0])


def folders_for(tree: Tree, file: str, images: AnyPath | None) -> tuple[Path, ...]:
    """Where a file's pictures may be. Those of `instances_val2017.json` are in `val2017`."""
    folder = (tree.top / file).parent
    usual = picture_folders(folder, tree.top, images)
    if images is None:
        usual = (folder, *usual, folder / "data", folder.parent)
    word = _split_name(_names(Path(file).name))
    roots = usual if images is not None else (folder, folder.parent)
    named = [root / below / word for root in roots for below in ("", *PICTURE_FOLDERS)]
    return tuple(dict.fromkeys([*filter(Path.is_dir, named), *usual]))
