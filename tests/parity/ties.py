"""Which matches a point rule leaves open, so that two implementations may differ there alone.

A choice is open if its candidates are equal to within float32's rounding, or the peer's coarser
one. Each rule gives a (G + 1, A) mask of the rows that a point may have; the last is background.
The scenes' corners lie on a lattice, so no test of a point's place is ever open.
"""

import numpy as np
from numpy.testing import assert_allclose

from bench.peers import dense_points as dense
from bench.peers.namespaces import numpy_namespace

XP = numpy_namespace()
OVERLAP_ERROR = 2e-6


def nth_greatest(values, n):
    """For each row, with n from 1 to 11 and one for all rows or one each. Past the end, -inf."""
    padded = np.pad(values, [(0, 0), (0, 11)], constant_values=-np.inf)
    return np.take_along_axis(XP.top(padded, 11), np.broadcast_to(n - 1, (len(values), 1)), 1)


def top(low, high, fewest, most=None):
    """What a top-k surely takes and what it may take, if each value lies from `low` to `high`."""
    may = high >= nth_greatest(low, fewest if most is None else most)
    return low > nth_greatest(high, fewest + 1), may


def outcomes(sure, may, low, high):
    """Where several boxes take a point, it goes to the greatest value, from `low` to `high`."""
    alone = may & (sure.sum(0) == sure)
    wins = (may.sum(0) > 1) & (high >= low.max(0))
    return np.vstack([alone | wins, ~sure.any(0)])


def among_takers(sure, may, value, error):
    return outcomes(
        sure, may, np.where(sure, value - error, -1e30), np.where(may, value + error, -np.inf)
    )


def task_aligned(layout, centres, _, *image, top_k=10, keep=None):
    is_candidate, overlap, weight = (
        x[0] for x in dense.task_aligned_terms(XP, layout, centres, *image)
    )
    overlaps = (overlap - OVERLAP_ERROR).clip(0), overlap + OVERLAP_ERROR * is_candidate
    low, high = (weight * u**6 * (1 + e) for u, e in zip(overlaps, (-1e-6, 1e-6), strict=True))
    sure, may = top(low, high, top_k)  # A metric of 0 ties with the whole image.
    allowed = outcomes(sure & (low > 1e-37), may & is_candidate, *overlaps)
    if keep:
        owned = allowed[:-1]
        sure, may = top(low * (owned & (allowed.sum(0) == 1)), high * owned, keep)
        dropped = (owned & ~sure).any(0)
        allowed = np.vstack([owned & may, allowed[-1] | dropped])
    return allowed


def simota(_, *arrays):
    in_region, iou, cost = (x[0] for x in dense.simota_terms(XP, *arrays))
    in_pool = np.isfinite(cost)
    # The peer adds 1e6 in float32, which leaves steps of 1/16.
    error = np.where(in_pool, 2e-5 + 2e-6 * cost, 0) + ~in_region / 32
    matching_score = -cost - 1e6 * ~in_region
    total = XP.top(iou, 10).sum(-1, keepdims=True)
    counts = [(total + slack).astype(int).clip(1, 10) for slack in (-1e-5, 1e-5)]
    sure, may = top(matching_score - error, matching_score + error, *counts)
    return outcomes(sure, may & in_pool, matching_score - error, matching_score + error)


def atss(layout, centres, strides, _, *truth):
    is_inside, iou, distance = (
        x[0] for x in dense.atss_terms(XP, layout, centres, strides, *truth)
    )
    levels = [-distance[:, level] for level in dense.levels(layout)]
    tops = [top(own * (1 + 1e-6), own * (1 - 1e-6), 9) for own in levels]
    sure, may = (np.hstack(masks) for masks in zip(*tops, strict=True))
    # A tie for the ninth place leaves the box's threshold open too.
    is_settled = (sure == may).all(1, keepdims=True)
    threshold = dense.atss_threshold(XP, may, iou)
    sure &= is_inside & is_settled & (iou > threshold * (1 + 1e-5))
    may &= is_inside & (~is_settled | (iou > threshold * (1 - 1e-5)))
    return among_takers(sure, may, iou, 1e-6 * iou)


def fcos(layout, centres, strides, _, *truth):
    (areas,) = dense.fcos_areas(XP, layout, centres, strides, *truth)
    # The peer subtracts from 1e8 in float32, which leaves steps of 8.
    return among_takers(np.isfinite(areas), np.isfinite(areas), -areas, 4.1)


def open_matches(rule, layout, scene, **settings):
    """A list with each image's mask."""
    masks = []
    for index, labels in enumerate(scene.labels):
        parts = [None if part is None else part[index, None] for part in scene]
        count = max(np.count_nonzero(labels), 1)
        image = scene._make(parts)._replace(boxes=parts[0][:, :count], labels=parts[1][:, :count])
        arrays = dense.arrays_for(rule.dense, layout, image)
        exact = [array.astype("f8") if array.dtype == "f4" else array for array in arrays]
        with np.errstate(invalid="ignore"):
            masks.append(globals()[rule.dense.__name__](layout, *exact, **settings))
    return masks


def assert_same_but_for_ties(found, expected, masks):
    """Both are (matches, quality). Qualities are compared for the boxes that no tie touched."""
    for ours, quality, theirs, their_quality, allowed in zip(*found, *expected, masks, strict=True):
        points = np.arange(len(ours))
        assert np.flatnonzero(~allowed[theirs, points]).tolist() == [], "the peer breaks the rule"
        assert np.flatnonzero(~allowed[ours, points]).tolist() == []
        touched = np.union1d(ours[ours != theirs], theirs[ours != theirs])
        same = (ours == theirs) & ~np.isin(ours, touched[touched >= 0])
        assert_allclose(quality[same], their_quality[same], atol=1e-4, rtol=0)
