"""Inputs that are rich in ties, duplicates and padding."""

import numpy as np
from hypothesis import strategies as st

FORCES = ["bipartite", "last", "first", "ties", "ties-last", None]
PADDING = [(0, 0, 0, 0), (-1, -1, -1, -1), (3, 2, 3, 9), (2, 5, 8, 5)]
AWKWARD_FLOATS = [0.0, -0.0, 1.0, 1.0, -1.0, 2.5, 1e-30, 3e38, np.inf, -np.inf, np.nan, -np.nan]

generators = st.integers(0, 2**32).map(np.random.default_rng)


def lattice_boxes(rng, count, span=12, largest=8):
    """Whole-number corners on a small lattice, so that equal IoUs are common."""
    starts = rng.integers(0, span, (count, 2))
    return np.hstack([starts, starts + rng.integers(1, largest + 1, (count, 2))]).astype("f4")


def smooth_boxes(rng, count, smallest=0.01, largest=0.8):
    """Boxes of many sizes inside 0..1."""
    sides = np.exp(rng.uniform(np.log(smallest), np.log(largest), (count, 2)))
    starts = rng.random((count, 2)) * (1 - sides)
    return np.hstack([starts, starts + sides]).astype("f4")


def with_repeats_and_padding(rng, boxes):
    boxes = boxes.copy()
    for row in range(len(boxes)):
        if (luck := rng.random()) < 0.2:
            boxes[row] = boxes[rng.integers(len(boxes))]
        elif luck < 0.35:
            boxes[row] = PADDING[rng.integers(len(PADDING))]
    return boxes


@st.composite
def match_settings(draw):
    threshold = draw(st.sampled_from([0.5, 0.5, 0.25, 1 / 3, 0.7, 0.0, 1.0]))
    bands = [None, None, threshold, threshold / 2] if threshold else [None]
    return {
        "threshold": threshold,
        "inclusive": draw(st.booleans()),
        "ignore_from": draw(st.sampled_from(bands)),
        "variances": draw(
            st.sampled_from([(1, 1, 1, 1), (0.1, 0.1, 0.2, 0.2), (1, 0.5, 0.3, 0.2)])
        ),
    }


@st.composite
def scenes(draw):
    """Anchors, and a batch of boxes, labels and ignore regions (or None)."""
    rng = draw(generators)
    span = draw(st.sampled_from([3, 12, 30]))
    anchors = lattice_boxes(rng, draw(st.sampled_from([1, 2, 5, 16, 33, 70, 300])), span) + 2
    images = draw(st.integers(1, 3))

    def batch(count):
        return np.stack(
            [
                with_repeats_and_padding(rng, lattice_boxes(rng, count, span) + 2)
                for _ in range(images)
            ]
        )

    boxes = batch(draw(st.sampled_from([0, 1, 2, 3, 6, 12, 40])))
    regions = batch(draw(st.integers(0, 3))) if draw(st.booleans()) else None
    return anchors, boxes, rng.integers(1, 21, boxes.shape[:2]), regions


@st.composite
def loss_rows(draw):
    """(B, A) losses and labels."""
    rng = draw(generators)
    shape = draw(st.integers(1, 3)), draw(st.sampled_from([2, 3, 7, 16, 33, 257, 1500, 5000]))
    losses = draw(
        st.sampled_from(
            [
                rng.exponential(size=shape),
                rng.normal(size=shape).round(1),
                rng.choice(AWKWARD_FLOATS, shape),
                np.sort(rng.normal(size=shape)),
                np.ones(shape),
                1 + rng.integers(0, 4, shape) * 2.0**-40,
                1 + rng.integers(0, 300, shape) * 2.0**-23,
            ]
        )
    ).astype(draw(st.sampled_from(["f4", "f4", "f8"])))
    positive = draw(st.sampled_from([0, 0.01, 0.05, 0.2, 0.6]))
    ignored = draw(st.sampled_from([0, 0.1, 0.4]))
    return losses, rng.choice([5, -1, 0], shape, p=[positive, ignored, 1 - positive - ignored])
