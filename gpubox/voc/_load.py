"""From the files of a dataset to boxes that are safe to train on."""

import os
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._core.arguments import one_of
from ._classes import Classes, ClassMap, distinct
from ._dataset import BoxTable, Dataset
from ._report import AnnotationError, AnnotationWarning, Finding, Report, counted
from ._scan import Scan, scan_files

DIFFICULT_MODES = ("keep", "drop", "ignore")
ERROR_MODES = ("raise", "skip")


def load(
    path: str | os.PathLike[str],
    classes: Classes | None = None,
    *,
    split: str | None = None,
    origin: int = 1,
    difficult: Literal["keep", "drop", "ignore"] = "keep",
    encoding: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    progress: bool = False,
) -> Dataset:
    """Read Pascal VOC annotations into a `Dataset`.

    Boxes are clipped to their image, and dropped if no area is left. `Dataset.report` counts and
    locates every such change, and one `AnnotationWarning` sums up what was left out.

    Args:
        path: A VOC root, a folder of XML files, or one file.
        classes: A list of names, numbered from 1, or a mapping of name to id. Objects of other
            classes are skipped. The default is `VOC_LABELS`, and then other classes are an error.
        split: Read the images listed in `ImageSets/Main/<split>.txt`, in that order.
        origin: The coordinate of the first pixel: 1 in VOC, 0 in some labelling tools.
        difficult: Whether boxes marked difficult are trained on (`"keep"`), left out (`"drop"`),
            or left out and given by `Dataset.ignore_regions` (`"ignore"`).
        encoding: For files that are neither UTF-8 nor UTF-16, such as `"gbk"`.
        on_error: `"skip"` leaves bad files out and lists them in the report.
        progress: Show a progress bar on a terminal.

    Raises:
        AnnotationError: With every bad file and its cause; or, even with `on_error="skip"`, if
            no file is readable or the classes do not fit the files.
    """
    one_of(difficult, DIFFICULT_MODES, "difficult")
    one_of(on_error, ERROR_MODES, "on_error")
    class_map = ClassMap(classes)

    scan = scan_files(Path(path), split=split, origin=origin, encoding=encoding, progress=progress)
    if scan.bad_files and on_error == "raise":
        raise scan.bad_files_error("Mend them, or leave them out with on_error='skip'")
    unknown = class_map.unknown(scan.names)
    found = distinct(scan.names)
    if unknown and (classes is None or unknown == found):
        problem = "some are not Pascal VOC's" if classes is None else "none is among those given"
        raise AnnotationError(
            f"of the classes in {str(path)!r}, {problem}. To read them all, pass classes={found}"
        )

    dataset = build_dataset(scan, class_map, difficult)
    _warn_of_losses(dataset.report, unknown)
    return dataset


def build_dataset(scan: Scan, class_map: ClassMap, difficult: str) -> Dataset:
    """Label, clip and normalise all objects at once, and report what that changed."""
    names = list(scan.names)
    labels = np.array([class_map.label(name) for name in names], np.int32)[scan.name_indices]
    is_difficult = np.array(scan.difficult, bool)
    sizes = np.array(scan.sizes, np.int32)
    starts = np.cumsum([0, *scan.counts])
    images = np.repeat(np.arange(len(sizes)), scan.counts)

    written = np.array(scan.corners).reshape(-1, 4)
    borders = np.tile(sizes, 2)[images]
    pixels = written - scan.origin
    inside = pixels.clip(0, borders)
    boxes = (inside / borders).astype(np.float32)

    known = labels > 0
    # Judged in float32, so that no box that is kept here looks like padding later.
    kept = known & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    trained = kept & ~(is_difficult & (difficult != "keep"))
    crossing = (inside != pixels).any(axis=1)

    def located(rows: NDArray[np.bool_]) -> list[Finding]:
        findings = []
        for row in np.flatnonzero(rows).tolist():
            image = images[row]
            corners = ", ".join(f"{corner:g}" for corner in written[row].tolist())
            width, height = scan.sizes[image]
            detail = f"{names[scan.name_indices[row]]!r} at {corners} in {width} x {height}"
            findings.append(Finding(scan.files[image], row - int(starts[image]) + 1, detail))
        return findings

    report = Report(
        bad_files=scan.bad_files,
        skipped=located(~known),
        dropped=located(known & ~kept),
        clipped=located(kept & crossing),
        difficult=located(kept & ~trained),
        sized_from_image=scan.sized_from_image,
        emptied=[
            Finding(scan.files[image], None, f"had {counted(scan.counts[image], 'object')}")
            for image in np.setdiff1d(images, images[trained])
        ],
        starting_at_zero=int((known & ((written == 0) & (pixels < 0)).any(axis=1)).sum()),
    )
    return Dataset(
        layout=scan.layout,
        files=scan.files,
        filenames=scan.filenames,
        image_shapes=sizes[:, ::-1].copy(),
        class_names=class_map.names(),
        objects=BoxTable(boxes, labels, starts).where(kept),
        is_difficult=is_difficult[kept],
        difficult=difficult,
        report=report,
    )


def _warn_of_losses(report: Report, unknown_classes: list[str]) -> None:
    losses = [report.heading(kind) for kind in ("bad_files", "dropped") if getattr(report, kind)]
    if unknown_classes:
        losses.append(f"{report.heading('skipped')}, {unknown_classes}")
    if losses:
        message = f"{'; '.join(losses)}. The dataset's report says where"
        warnings.warn(message, AnnotationWarning, stacklevel=3)
