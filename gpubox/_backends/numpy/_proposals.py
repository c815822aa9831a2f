"""Matching each image's own proposals: they are its anchors, and none is forced."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array
from ..._core import formulas, outputs
from ..protocol import IGNORED_LABEL, IGNORED_MATCH, Batch, Force, MatchRule
from ._assign import assign


@np.errstate(all="ignore")
def match_proposals(
    proposals: Array,
    positive_from: float,
    variances: formulas.Box,
    batch: Batch,
    targets: Sequence[Array],
) -> bool:
    rule = MatchRule(positive_from, positive_from, Force.NONE, (1, 1))
    for image, own in enumerate(proposals):
        one, is_valid_box = slice(image, image + 1), formulas.is_valid_box(own.T)
        labels, offsets, matches = (part[one] for part in targets)
        truth = Batch(batch.boxes[one], batch.labels[one], None, None)
        assign(np.where(is_valid_box, own.T, 0), rule, variances, truth, (labels, offsets, matches))
        labels[0, ~is_valid_box], matches[0, ~is_valid_box] = IGNORED_LABEL, IGNORED_MATCH
    return bool(outputs.is_inverted(proposals.T).any())
