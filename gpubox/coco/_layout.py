"""Which JSON files make a dataset, or one of its splits, and where their pictures are."""

import re
from pathlib import Path

from ..data import AnnotationError, Finding, Hint, Report
from ..data._pictures import picture_folders
from ..data._splits import in_split, no_such_split, split_word
from ..data._tree import AnyPath, Request, Tree, stem
from ._json import Document, NotCocoError, Problems, as_document, read_json

_GLANCE = 2**16
_SIGNS = re.compile(rb'"(images|annotations|categories|file_name|image_id)"')
_OTHER_SIGNS = re.compile(rb'"\w*(annotation|box|shape|point|region|object)\w*"', re.IGNORECASE)
_TASK = re.compile(r"\b(captions|person_keypoints|panoptic|stuff)_(?=[^/]*$)")


def recognise(tree: Tree) -> str | None:
    """A file that shows the tree to be COCO."""
    return next((file for file in tree.files(".json") if _looks_like_coco(tree, file)), None)


def _looks_like_coco(tree: Tree, file: str) -> bool:
    """The first of its lists may be longer than a glance."""
    head = tree.head(file, _GLANCE)
    is_object = head.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"{")
    return is_object and len(set(_SIGNS.findall(head))) + (len(head) == _GLANCE) >= 2


def read_documents(
    tree: Tree, request: Request, report: Report
) -> dict[str, tuple[Document, Problems]]:
    """One file, or one for each split. Any other that could hold boxes goes into the report."""
    files = _candidates(tree, request.split)
    documents, errors = {}, {}
    for file in files:
        if (rival := _TASK.sub("instances_", file)) != file and rival in files:
            report.unread.append(Finding(file, None, f"gives way to {rival}"))
            continue
        try:
            documents[file] = read_json(tree.top / file, request.encoding, as_document)
        except AnnotationError as error:
            errors[file] = error
        boxed = [file for file, (own, _) in documents.items() if own.annotations is not None]
        _refuse_rivals(tree, boxed, files)
    if not documents:
        raise errors[max(errors, key=lambda file: _looks_like_coco(tree, file))]
    _refuse_rivals(tree, boxed or list(documents), files)
    for file in sorted(documents.keys() - boxed) if boxed else ():
        report.unread.append(Finding(file, None, "lists no annotations"))
        del documents[file]
    for file, fault in errors.items():
        is_split, is_sound = split_word(_split_name(file)), isinstance(fault, NotCocoError)
        if _looks_like_coco(tree, file) or (is_split and not is_sound):
            report.add_bad_file(file, fault)
        elif is_split or not is_sound or _OTHER_SIGNS.search(tree.head(file, _GLANCE)):
            report.unread.append(Finding(file, None, fault.problem))
    return documents


def _candidates(tree: Tree, split: str | None) -> list[str]:
    files = [tree.file] if tree.file else tree.files(".json")
    if not files:
        raise AnnotationError(f"no JSON files in {str(tree.top)!r}")
    if split is None:
        return files
    names = {file: _names(file) for file in files}
    whole = [file for file in files if split in names[file][:2] and _looks_like_coco(tree, file)]
    if chosen := whole or in_split(names, split):
        return chosen
    raise no_such_split(split, tree, (_split_name(f) for f in files if _looks_like_coco(tree, f)))


def _refuse_rivals(tree: Tree, read: list[str], files: list[str]) -> None:
    """Only files of different splits are read together."""
    words = [split_word(_split_name(file)) for file in read]
    if len(read) > 1 and (None in words or "trainval" in words or len(set(words)) < len(words)):
        found = [file for file in files if file in read or _looks_like_coco(tree, file)]
        listing = ", ".join(map(repr, found[:10])) + ", ..." * (len(found) > 10)
        choose = Hint("Give the path of one, or choose by a part of its name with {}", "split")
        raise AnnotationError(f"{str(tree.top)!r} has several COCO files: {listing}", choose)


def other_splits(tree: Tree, chosen: list[str]) -> list[str]:
    """The files whose paths differ from a chosen one's only in the name of the split."""
    patterns = {_without_split(file) for file in chosen}
    return [f for f in tree.files(".json") if f not in chosen and _without_split(f) in patterns]


def _without_split(file: str) -> str:
    return re.sub(r"[^\W_]+", lambda word: "*" if split_word(word[0]) else word[0], file)


def _names(file: str) -> list[str]:
    """What a split may call a file: its path, its stem, or any folder or word of them."""
    parts = stem(file).split("/")
    return [stem(file), parts[-1], *parts[:-1], *re.split(r"[\W_]+", stem(file))]


def _split_name(file: str) -> str:
    return next(filter(split_word, _names(file)), stem(file))


def folders_for(tree: Tree, file: str, images: AnyPath | None) -> tuple[Path, ...]:
    """`Picture.folders` for a file. The pictures of `instances_val2017.json` are in `val2017`."""
    folder, name = (tree.top / file).parent, _split_name(Path(file).name)
    first, *others = picture_folders(folder, tree.top, images)
    if images is None:
        beside = {place.name: [place.name] for place in folder.parent.glob("*")}
        others += [folder.parent / place for place in in_split(beside, name)]
    return first / name, first, *others
