"""The picture of `gpubox show`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import box_iou, crop_boxes, letterbox_window
from ..data import AnnotationError, Dataset
from ..data._messages import HintedError
from ..data._sizes import contradiction
from ._figures import Lettering, drawing
from ._matching import Matcher, Matches, Outcome
from ._terminal import as_option

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Bright enough for a dark rim and for black text.
PALETTE = (
    "#ffd400", "#00e5ff", "#ff5ec4", "#7dff4d", "#ff8c1a", "#8fa8ff", "#ff6b6b", "#2ee6a8",
    "#d98cff", "#fff1b8",
)  # fmt: skip

_INCHES = 8
_MAX_PIXELS = (2000, 2000)
_MAX_OUTLINES = 40  # Of more anchors than this, only each box's best is outlined.
_MAX_NAMED = 25  # Of more boxes than this, the names would hide the picture.
_LEAST_NUMBERED = 0.015  # And so would the numbers of boxes narrower than this share of it.
_LEAST_VIEW = 0.12  # of the image's side, around a chosen box


def plot_matches(
    path: Path,
    data: Dataset,
    image: int,
    matcher: Matcher,
    matches: Matches,
    only: int | None,
    title: str,
) -> None:
    """Draw each box and its anchors in one colour; or close up, `only` one box's."""
    (boxes,), (labels,) = data.batch([image], letterbox=matcher.letterbox)
    (outcomes,) = matches.outcomes
    shown = np.arange(len(boxes)) if only is None else np.array([only])
    own = np.isin(matches.rows, shown)
    anchors, rows, forced = (
        matcher.anchors[matches.anchors[own]],
        matches.rows[own],
        matches.forced[own],
    )
    all_outlined = only is not None or len(anchors) <= _MAX_OUTLINES
    outlined = np.ones(len(rows), bool) if all_outlined else _best(boxes, anchors, rows)

    names = [data.class_names[label - 1] for label in labels[shown]]
    names = names if len(shown) <= _MAX_NAMED else [""] * len(shown)
    lettering = Lettering([title, *names])
    backdrop, shape = _backdrop(data, image)
    extent = np.array([0.0, 0, 1, 1])
    if matcher.letterbox:
        window = letterbox_window(shape, matcher.letterbox)
        extent, shape = crop_boxes(extent, window, min_visible=0), matcher.letterbox
    aspect = float(np.clip(shape[0] / shape[1], 0.1, 10))
    left, top, right, bottom = (0, 0, 1, 1) if only is None else _around([boxes[only], *anchors])

    with drawing(path, (_INCHES, min(aspect, 1.25) * _INCHES + 1), lettering) as figure:
        axes = figure.subplots()
        axes.imshow(backdrop, extent=tuple(extent[[0, 2, 3, 1]]), aspect=aspect, cmap="gray")
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], facecolor="0.45")
        axes.set_title(lettering(title))
        weight = 1 if len(shown) <= _MAX_NAMED else 0.55
        for shade, colour in enumerate(PALETTE):
            mine, its = shown[shown % len(PALETTE) == shade], rows % len(PALETTE) == shade
            _outline(axes, anchors[its & outlined & ~forced], colour, weight, "-")
            _outline(axes, anchors[its & outlined & forced], colour, 1.3 * weight, "--")
            centers = (anchors[its & ~outlined, :2] + anchors[its & ~outlined, 2:]) / 2
            axes.plot(*centers.T, "o", color=colour, markersize=3.5 * weight, mec="black", mew=0.4)
            lost = outcomes[mine] == Outcome.UNMATCHED
            _outline(axes, boxes[mine[~lost]], colour, 3 * weight, "-", layer=3)
            _outline(axes, boxes[mine[lost]], colour, 3 * weight, "-", layer=3, crossed=True)
        for row, name in zip(shown, names, strict=True):
            if name or boxes[row, 2] - boxes[row, 0] >= _LEAST_NUMBERED:
                caption = f"{row + 1} {lettering(name)}".strip()
                _caption(
                    axes, boxes[row], caption, PALETTE[row % len(PALETTE)], 5 + 3.5 * weight**2
                )
        _legend(axes, matcher, outcomes[shown], forced, all_outlined)


def _best(
    boxes: NDArray[np.float32], anchors: NDArray[np.float32], rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Which anchors overlap their box most."""
    order = np.argsort(-box_iou(boxes[rows], anchors, aligned=True), kind="stable")
    return np.isin(np.arange(len(rows)), order[np.unique(rows[order], return_index=True)[1]])


def _around(boxes: list[NDArray[np.float32]]) -> tuple[float, float, float, float]:
    """A view of the image's shape that holds the boxes."""
    low, high = np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]
    side = max(1.6 * float((high - low).max()), _LEAST_VIEW)
    if side >= 1:
        return 0, 0, 1, 1
    left, top = ((low + high - side) / 2).clip(np.minimum(low, 0), np.maximum(high, 1) - side)
    return left, top, left + side, top + side


def _backdrop(data: Dataset, index: int) -> tuple[NDArray[Any], tuple[int, ...]]:
    """The image as its labeller saw it, or a blank canvas; and its height and width."""
    from PIL import Image, ImageOps

    try:
        height, width = data.shapes_of([index])[0].tolist()
    except AnnotationError:  # YOLO labels alone; the missing picture is warned of below.
        height = width = 1
    try:
        with Image.open(data.image_path(index)) as stored:
            upright = ImageOps.exif_transpose(stored)
            # Some labelling tools ignore a camera's rotation, and the size they record shows it.
            image = stored if stored.size == (width, height) != upright.size else upright
            if image.size != (width, height):
                warnings.warn(contradiction(image.size, (width, height)), stacklevel=1)
            # 16-bit and float images would turn white in RGB.
            image = image.convert("F" if image.mode[0] in "IF" else "RGB")
            image.thumbnail(_MAX_PIXELS)
            return np.asarray(image), (height, width)
    except (OSError, Image.DecompressionBombError) as error:
        cause = error.spelled(as_option) if isinstance(error, HintedError) else error
        warnings.warn(f"drawing on a blank canvas: {cause}", stacklevel=1)
        return np.full((1, 1, 3), 0.25), (height, width)


def _outline(
    axes: "Axes",
    xyxy: NDArray[np.float32],
    colour: str,
    width: float,
    dashes: str,
    layer: int = 2,
    crossed: bool = False,
) -> None:
    """Rectangles with a dark rim, which shows them on any image."""
    from matplotlib.patheffects import withStroke

    # One line for all: round each box, then NaN to lift the pen.
    padded = np.pad(xyxy, [(0, 0), (0, 1)], constant_values=np.nan)
    x = padded[:, [0, 2, 2, 0, 0, *[2, 4, 2, 0] * crossed, 4]].ravel()
    y = padded[:, [1, 1, 3, 3, 1, *[3, 4, 1, 3] * crossed, 4]].ravel()
    rim = withStroke(linewidth=width + 0.7, foreground="black", alpha=0.55)
    axes.plot(x, y, dashes, color=colour, linewidth=width, zorder=layer, path_effects=[rim])


def _caption(axes: "Axes", box: NDArray[np.float32], text: str, colour: str, size: float) -> None:
    bottom, top = axes.get_ylim()
    room_above = box[1] > top + 0.04 * (bottom - top)
    axes.annotate(
        text,
        (box[0], box[1]),
        xytext=(0.5, 2 if room_above else -2),
        textcoords="offset points",
        va="bottom" if room_above else "top",
        fontsize=size,
        bbox={"facecolor": colour, "linewidth": 0, "pad": size / 6},
        zorder=4,
        in_layout=False,
    )


def _legend(
    axes: "Axes",
    matcher: Matcher,
    outcomes: NDArray[np.int8],
    forced: NDArray[np.bool_],
    all_outlined: bool,
) -> None:
    from matplotlib.lines import Line2D

    lost = outcomes == Outcome.UNMATCHED
    entries: list[tuple[str, int, dict[str, Any]]] = [
        ("matched boxes", (~lost).sum(), {"linewidth": 3}),
        ("unmatched boxes", lost.sum(), {"linestyle": "", "marker": "x"}),
        (f"{matcher.unforced_anchor}s", (~forced).sum(), {"linewidth": 1}),
        ("forced anchors", forced.sum(), {"linewidth": 1.3, "linestyle": "--"}),
    ]
    handles = [
        Line2D([], [], color="k", label=f"{name}: {n:,}", **look) for name, n, look in entries
    ]
    note = "Each box's best anchor is outlined, and the rest are dots. --box N shows one box's."
    axes.figure.legend(
        handles=handles,
        title=None if all_outlined else note,
        loc="outside lower center",
        ncols=4,
        frameon=False,
        fontsize=9,
        title_fontsize=9,
    )
