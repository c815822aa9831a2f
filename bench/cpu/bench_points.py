"""The four point rules on torch tensors, each beside its own library and a compiled dense form."""

from functools import lru_cache

import pytest

from ..contenders import DENSE, FLOOR, filling
from ..peers import as_given, to_torch
from ..peers.dense_points import compiled
from ..rules import RULES
from ..scenes import CASES, boxes_without_a_positive

_OF_PREDICTIONS = "untrained", "class", "classes"  # Such cases are all alike to the other rules.
ROWS = [
    (name, case)
    for name, rule in RULES.items()
    for case in CASES
    if rule.reads_predictions or not case.endswith(_OF_PREDICTIONS)
]


@lru_cache(1)
def prepared(name, case):
    """The layout, the scene, and what gpubox makes of it by the peer's rule."""
    rule, (images, side, classes, trained) = RULES[name], CASES[case]
    layout = rule.layout(side)
    scene = rule.scene(images(16), layout, classes, trained)
    return layout, scene, rule.ours(layout, as_given, force=None).run(scene)


@pytest.mark.parametrize("contender", ["gpubox", FLOOR, "library", DENSE])
@pytest.mark.parametrize(("name", "case"), ROWS)
def test_points(measure, measure_on_scene, name, case, contender):
    rule, (layout, scene, (matches, quality)) = RULES[name], prepared(name, case)
    row = f"{name}, 16 x {matches.shape[1]:,} points, {case}"

    def check_ours(_, found):
        assert boxes_without_a_positive(scene, found[0]) == 0
        assert (found[0] == matches)[matches >= 0].all()

    def check_peer(_, found):
        # Only ties may differ, as the parity tests show. Those at a metric of 0 teach nothing.
        counts = (quality > 0) | (found[1] > 0)
        is_same = (found[0] == matches) & (abs(found[1] - quality) < 1e-4)
        assert is_same[counts].mean() > 0.98

    if contender == FLOOR:
        measure(row, FLOOR, filling(matches.shape, 1, 4, 1, 1), [()])
    elif contender == "gpubox":
        measure_on_scene(row, contender, rule.ours(layout, to_torch), scene, check_ours)
    elif contender == DENSE:
        measure_on_scene(row, contender, compiled(rule.dense, layout), scene, check_peer)
    else:
        measure_on_scene(row, rule.library, rule.peer(layout, CASES[case][2]), scene, check_peer)
