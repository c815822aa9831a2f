"""The text by which a compiled or exported program describes a call: a Python literal."""

import ast
from functools import lru_cache
from typing import Any, NamedTuple

from ..._core.rules.grid import Level
from ..._core.stored import unversioned, versioned
from ..operation import Operation


class Described(NamedTuple):
    operation: str
    settings: dict[str, Any]
    """Anchors are a dictionary with their `count` and `digest`."""
    arguments: dict[str, Any]
    """As `flatten` leaves them."""


def describe(operation: str, settings: dict[str, Any], arguments: dict[str, Any]) -> str:
    return repr(versioned({"operation": operation, "settings": settings, "arguments": arguments}))


@lru_cache(maxsize=256)
def parse(description: str) -> Described:
    stored = ast.literal_eval(description)
    if isinstance(stored, tuple):
        return _from_version_1(*stored)
    return Described(**unversioned(stored, "exported program"))


_WHERE = "device backend check"
_VERSION_1 = {
    "AnchorMatching": (
        "assign_anchors",
        f"anchors threshold inclusive ignore_from force variances {_WHERE}",
    ),
    "TaskAligned": ("task_aligned", f"anchors top_k keep alpha beta from_logits force {_WHERE}"),
    "SimOTA": ("simota", f"anchors radius from_logits force {_WHERE}"),
    "ATSS": ("atss", f"anchors top_k force {_WHERE}"),
    "FCOS": ("fcos", f"anchors radius force {_WHERE}"),
    "QueryMatching": ("assign_queries", f"weights class_cost groups from_logits {_WHERE}"),
    "ProposalMatching": ("match_proposals", f"threshold inclusive variances {_WHERE}"),
    "Detection": (
        "detect",
        "anchors variances background clip score_threshold iou_threshold top_k max_detections "
        "backend check",
    ),
    "Suppression": ("nms", "iou_threshold backend"),
    "Mining": ("hard_negative_mining", "num_negatives_per_positive min_negatives backend"),
    "Sampling": ("sample_balanced", "count most_positives fixed_seed backend"),
    "FocalLoss": ("focal_loss", "alpha gamma backend"),
    "FocalGradient": ("focal_gradient", "alpha gamma backend"),
    "MultiboxLoss": ("multibox_loss", "num_negatives_per_positive min_negatives alpha backend"),
    "MultiboxGradient": ("multibox_gradient", "alpha backend"),
}


def _from_version_1(kind: str, values: list[Any], arguments: list[Any]) -> Described:
    """It has a class's name, and everything else by position."""
    name, names = _VERSION_1[kind]
    settings = dict(zip(names.split(), values, strict=True))
    if layout := (settings.get("anchors") or {}).get("layout"):
        height, width, pixels, levels = layout
        named = tuple(Level(*level)._asdict() for level in levels)
        settings["layout"] = {"image_shape": (height, width), "pixels": pixels, "levels": named}
        settings["rule"], name = name, "assign_points"
    return Described(
        name, settings, dict(zip(Operation.named(name).arguments, arguments, strict=True))
    )
