"""Which inputs are refused, and what the user is told. The first fault in a list wins."""

from typing import NamedTuple

from ..._backends.protocol import Subject
from ..._core import traits
from ..._core.units import TOO_PRECISE, Units


class Fault(NamedTuple):
    """A trait of an argument that is wrong, if all of `needs` and none of `unless` go with it."""

    name: str
    subject: Subject
    trait: int
    complaint: str
    needs: int = 0
    unless: int = 0
    is_warning: bool = False

    @property
    def wanted(self) -> int:
        return self.trait << self.subject | self.needs

    @property
    def mask(self) -> int:
        return self.wanted | self.unless

    @property
    def has_place(self) -> bool:
        """Whether one row is to blame, and not what is typical."""
        return self.subject != Subject.PREDICTIONS or self.trait == traits.FINDING


_NOT_FINITE = "has a coordinate that is NaN, infinite or beyond 1e18"
_NOT_XYXY = (
    "has x2 < x1 or y2 < y1. Boxes are xyxy; if these are x, y, w, h or cx, cy, w, h, convert "
    "them with box_convert"
)
_NORMALIZED, _PIXELS = "normalized to 0..1", "in pixels"


def _units_differ(seen: str, measured: str, own: str, advice: str) -> str:
    return f"to be {seen}, while the {measured} are {own}: the units differ. {advice}"


def _of_outputs(name: str, trait: int, complaint: str) -> Fault:
    return Fault(name, Subject.PREDICTIONS, trait, complaint)


def malformed(name: str = "boxes", subject: Subject = Subject.BOXES) -> list[Fault]:
    return [
        Fault(name, subject, traits.IMPRECISE, TOO_PRECISE),
        Fault(name, subject, traits.NOT_FINITE, _NOT_FINITE),
        Fault(name, subject, traits.INVERTED, _NOT_XYXY),
    ]


def _in_other_units(name: str, subject: Subject, units: Units, measured: str) -> list[Fault]:
    if units.normalized:
        advice = "Use normalize_bboxes" + ", or anchors with pixels=True" * (measured == "anchors")
        complaint = "seems " + _units_differ(_PIXELS, measured, _NORMALIZED, advice)
        return [Fault(name, subject, traits.OVER_FOUR, complaint)]
    if units.pixels:
        advice = f"Scale the boxes to the network's input, or use normalized {measured}"
        complaint = "and all others seem " + _units_differ(_NORMALIZED, measured, _PIXELS, advice)
        return [
            Fault(name, subject, traits.VALID, complaint, unless=traits.OUTSIDE_UNIT << subject)
        ]
    return []


def of_ground_truth(units: Units, measured: str) -> list[Fault]:
    """`measured` is what messages call the anchors, points or queries that have these units."""
    bad_label = "needs a label that is a whole number from 1 to 2**31 - 1; 0 is background"
    return [
        *malformed(),
        Fault("boxes", Subject.BOXES, traits.BAD_LABEL, bad_label),
        *_in_other_units("boxes", Subject.BOXES, units, measured),
        Fault("labels", Subject.BOXES, traits.NO_COLUMN, no_column("the classes")),
    ]


def no_column(classes: str) -> str:
    return f"has no column among {classes} of scores. Label l is column l - 1"


def of_assigner(units: Units, measured: str) -> list[Fault]:
    """Those of the ground truth, ignore regions and valid sizes, for anchors or points."""

    def of_size(trait: int, complaint: str, unless: int = 0) -> Fault:
        return Fault("valid_size", Subject.SIZES, trait, complaint, unless=unless << Subject.SIZES)

    found = of_ground_truth(units, measured) + malformed("ignore_regions", Subject.REGIONS)
    found += _in_other_units("ignore_regions", Subject.REGIONS, units, measured)
    found.append(of_size(traits.BAD_SIZE, "must be finite and above 0"))
    if units.normalized:
        found.append(of_size(traits.OVER_FOUR, size_in_other_units(True, measured)))
    if units.pixels:
        found.append(of_size(traits.VALID, size_in_other_units(False, measured), traits.OVER_FOUR))
    beyond = "is beyond the network's input. It is (height, width): are they swapped?"
    return [*found, of_size(traits.BEYOND_INPUT, beyond), OUT_OF_VIEW]


def size_in_other_units(is_in_pixels: bool, measured: str) -> str:
    if is_in_pixels:
        return "seems " + _units_differ(_PIXELS, measured, _NORMALIZED, "The whole image is (1, 1)")
    advice = "Give the height and width in pixels"
    return "seems " + _units_differ(_NORMALIZED, measured, _PIXELS, advice)


def of_points(units: Units) -> list[Fault]:
    """Those of the boxes that are predicted at points."""
    wanted = "They must be xyxy boxes, in the units of the ground truth"
    slips = {}
    if units.pixels:
        slips[traits.NORMALIZED] = _units_differ(_NORMALIZED, "points", _PIXELS, "Scale them")
    if units.normalized:
        slips[traits.POINT_PIXELS] = _units_differ(_PIXELS, "points", _NORMALIZED, "Scale them")
    slips |= {
        traits.POINT_STRIDES: "to be in strides: multiply each by its point's stride",
        traits.POINT_CENTRE_SIZE: "to be cx, cy, w, h or x, y, w, h: convert them with box_convert",
        traits.POINT_DISTANCES: "to be distances to the left, top, right and bottom of each point",
    }
    return [
        _of_outputs("predicted", trait, f"boxes seem {slip}. {wanted}")
        for trait, slip in slips.items()
    ]


def of_queries() -> list[Fault]:
    complaint = _units_differ(_PIXELS, "boxes of Hungarian matching", _NORMALIZED, "")
    return [
        centres_and_sizes("predicted"),
        _of_outputs("predicted", traits.PIXELS, f"seems {complaint}Use normalize_bboxes"),
    ]


def centres_and_sizes(name: str) -> Fault:
    complaint = (
        "mostly have x2 < x1 or y2 < y1, as cx, cy, w, h or x, y, w, h do. They must be xyxy: "
        "convert them with box_convert"
    )
    return _of_outputs(name, traits.CENTRE_SIZE, complaint)


def of_proposals() -> list[Fault]:
    """With those of the ground truth, which must be in the proposals' typical units."""
    found = [_of_outputs("proposals", traits.FINDING, _NOT_XYXY)]
    found += of_ground_truth(Units(False, False), "proposals")
    for trait, units in (
        (traits.NORMALIZED, Units(True, False)),
        (traits.PIXELS, Units(False, True)),
    ):
        (fault,) = _in_other_units("boxes", Subject.BOXES, units, "proposals")
        found.append(fault._replace(needs=trait << Subject.PREDICTIONS))
    return found


def of_scores(from_logits: bool) -> Fault:
    """An assigner's."""
    if not from_logits:
        complaint = "is not a probability. For logits, build the assigner with from_logits=True"
        return _of_outputs("scores", traits.FINDING, complaint)
    complaint = (
        "all seem to lie in 0..1, while the assigner has from_logits=True. If they are "
        "probabilities, build it with from_logits=False"
    )
    return _of_outputs("scores", traits.PROBABILITY, complaint)._replace(
        unless=traits.NO_PROBABILITY << Subject.PREDICTIONS, is_warning=True
    )


def of_detections(
    are_offsets: bool, may_be_queries: bool, clips_pixels: bool | None
) -> list[Fault]:
    complaint = "is not a probability. Apply softmax or sigmoid to logits first"
    found = [_of_outputs("scores", traits.FINDING, complaint)]
    if are_offsets:
        return found
    found.append(centres_and_sizes("boxes"))
    if clips_pixels is not None:
        trait = traits.NORMALIZED if clips_pixels else traits.PIXELS
        found.append(_of_outputs("clip", trait, size_in_other_units(clips_pixels, "boxes")))
    if may_be_queries:
        complaint = (
            'mostly have their weight in the last column, as where that means "no object". Pass '
            'background="last" for that, or background=True if column 0 is the background'
        )
        found.append(_of_outputs("scores", traits.NO_OBJECT_LAST, complaint))
    return found


NO_SOFTMAX = (
    "so these are not from a softmax. Say what column 0 is: background=False if it is the first "
    "class, as with sigmoid scores, or background=True if it is to be passed over"
)
OUT_OF_VIEW = Fault(
    "boxes",
    Subject.BOXES,
    traits.OUT_OF_VIEW,
    "lies outside all anchors and matches nothing. Boxes must be resized with their image",
    is_warning=True,
)
