"""Assignment: the matches, then SSD's encoding of them."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ..protocol import BACKGROUND_LABEL, IGNORED_LABEL, IGNORED_MATCH, Batch, MatchRule
from ._match import match


def prepare(columns: Array) -> Array:
    return columns


@np.errstate(all="ignore")
def assign(
    anchors: Array,
    rule: MatchRule,
    variances: formulas.Box,
    batch: Batch,
    targets: Sequence[Array],
) -> None:
    labels, offsets, matches = targets
    match(anchors, rule, batch, matches)
    images, positives, rows = write_labels(batch, matches, labels)
    offsets.fill(0)
    encoded = formulas.encode(np, batch.boxes[images, rows].T, anchors[:, positives], variances)
    offsets[images, positives] = np.transpose(encoded)


def write_labels(batch: Batch, matches: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Fill in the labels of (B, A) matches, and give each positive's image, anchor and row."""
    labels.fill(BACKGROUND_LABEL)
    labels[matches == IGNORED_MATCH] = IGNORED_LABEL
    images, positives = np.divmod(np.flatnonzero(matches >= 0), matches.shape[1])
    rows = matches[images, positives]
    labels[images, positives] = batch.labels[images, rows]
    return images, positives, rows
