"""What both pictures need from Matplotlib, which is imported only once one is asked for."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data._messages import printable
from ._files import SIGNATURE, check_output, replacing
from ._matching import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# No red against green, for colour-blind readers.
COLOURS = {
    Outcome.OVER_THRESHOLD: "#0072b2",
    Outcome.FORCED_ONLY: "#e69f00",
    Outcome.UNMATCHED: "#cc3399",
}
_DEFAULT_FONT = "DejaVu Sans"  # ships with Matplotlib
_SIGNED: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": SIGNATURE}},
    "jpg": {"pil_kwargs": {"comment": SIGNATURE}},
}


def check_picture(path: Path) -> None:
    """Refuse a picture that could not be written, before the work starts."""
    check_output(path, [".png", ".jpg", ".svg", ".pdf"])
    if find_spec("matplotlib") is None:
        raise ImportError("pictures need Matplotlib, the 'plot' extra: pip install matplotlib")


class Lettering:
    """Fonts for the user's own words, such as class names in any script."""

    def __init__(self, texts: Iterable[str]) -> None:
        from matplotlib import font_manager, ft2font

        self.families = [_DEFAULT_FONT]
        default = ft2font.FT2Font(font_manager.findfont(_DEFAULT_FONT))
        characters = {ord(c) for text in texts for c in printable(text)}
        self._missing = characters - default.get_charmap().keys()
        # Matplotlib's own list is cached, and would miss a font installed on our advice.
        for path in sorted(font_manager.findSystemFonts()) if self._missing else ():
            with suppress(OSError, RuntimeError):  # a font that FreeType cannot draw
                font = ft2font.FT2Font(path)
                if covered := self._missing & font.get_charmap().keys():
                    font_manager.fontManager.addfont(path)
                    self.families.append(font.family_name)
                    self._missing -= covered
        if self._missing:
            sample = "".join(map(chr, sorted(self._missing)[:10]))
            warnings.warn(
                f"no installed font has {sample!r}, so the picture shows code points; "
                "install one that does, such as Noto Sans CJK",
                stacklevel=2,
            )

    def __call__(self, text: str) -> str:
        """`text` with code points in place of what would be drawn as empty squares."""
        return printable(text).translate({code: f"<U+{code:04X}>" for code in self._missing})


@contextmanager
def drawing(path: Path, inches: tuple[float, float], lettering: Lettering) -> Iterator["Figure"]:
    """A figure that is saved to `path` when the block ends."""
    from matplotlib import style
    from matplotlib.figure import Figure

    # `$x$` is a name here, not a formula.
    with style.context(["default", {"font.family": lettering.families, "text.parse_math": False}]):
        figure = Figure(figsize=inches, dpi=110, layout="constrained")
        yield figure
        kind, picture = path.suffix[1:].lower(), io.BytesIO()
        figure.savefig(picture, format=kind, **_SIGNED.get(kind, {}))
    with replacing(path) as file:
        file.write(picture.getbuffer())
