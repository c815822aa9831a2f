"""Max-IoU assignment: the matches, then SSD's encoding of them.

NumPy keeps its own, which skips the anchors that a box misses. Static shapes cannot, and the
portable form takes 3 to 17 times as long here.
"""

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
    labels.fill(BACKGROUND_LABEL)
    labels[matches == IGNORED_MATCH] = IGNORED_LABEL
    images, positives = np.divmod(np.flatnonzero(matches >= 0), matches.shape[1])
    rows = matches[images, positives]
    labels[images, positives] = batch.labels[images, rows]
    offsets.fill(0)
    encoded = formulas.encode(np, batch.boxes[images, rows].T, anchors[:, positives], variances)
    offsets[images, positives] = np.transpose(encoded)
