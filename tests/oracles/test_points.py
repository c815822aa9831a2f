"""The oracle's forced matches, which no peer can check, on worked examples."""

import pytest

from tests.oracles.points import force_nearest

POINTS = [(4, 4, 8), (12, 4, 8), (20, 4, 8), (8, 8, 16), (24, 8, 16)]
TINY, LARGE = (7, 3, 9, 5), (-40, 0, 88, 9)  # The second is 8 strides of 16 long.


@pytest.mark.parametrize(
    ("boxes", "before", "after"),
    [
        ([TINY], [-1] * 5, [0, -1, -1, -1, -1]),  # Midway between two points.
        ([LARGE], [-1] * 5, [-1, -1, -1, -1, 0]),
        ([(0, 0, 0, 0), TINY, TINY], [2, -1, -1, -1, -1], [2, 1, -1, -1, -1]),
        ([TINY] * 6, [-1] * 5, [0, 1, 2, 3, 4]),
        ([LARGE] * 3, [-1] * 5, [-1, -1, 2, 1, 0]),
    ],
)
def test_force_nearest(boxes, before, after):
    assert force_nearest(POINTS, boxes, [1] * len(boxes), before) == after
