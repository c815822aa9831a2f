"""What the readers of all formats ask of a text file: its size and its encoding."""

from pathlib import Path

from ._messages import AnnotationError, Hint

MAX_LIST_BYTES = 2**28
NAME_THE_ENCODING = Hint("If it is not UTF-8, name its encoding with {}", "encoding")


def require_size(size: int, limit: int, path: Path | None = None) -> None:
    """Without `path`, the caller names the file."""
    if size > limit:
        amount = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        name = repr(str(path)) if path else "the file"
        raise AnnotationError(f"{name} is larger than the limit of {amount}")


def check_encoding(encoding: str | None) -> None:
    """Refuse a wrong option once, before it is blamed on every file."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"unknown text encoding {encoding!r}") from None


def read_lines(path: Path, encoding: str | None) -> list[str]:
    """The lines of a text file, without their outer spaces."""
    require_size(path.stat().st_size, MAX_LIST_BYTES, path)
    try:
        text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise AnnotationError(f"cannot decode {str(path)!r} ({error})", NAME_THE_ENCODING) from None
    return [line.strip() for line in text.split("\n")]
