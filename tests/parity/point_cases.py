"""Each point rule on each source of boxes, with its real peer's result."""

from typing import NamedTuple

import pytest

from bench.rules import RULES, Rule
from bench.scenes import Layout, Scene

from .sources import SOURCES, images_from
from .ties import assert_same_but_for_ties, open_matches

needs_peers = pytest.mark.needs("mmdet", "ultralytics", "yolox")

FIVE_LEVELS = 8, 16, 32, 64, 128
# The rule, its strides, whether the predictions are half-trained, and the assigner's settings.
VARIANTS = {
    "task-aligned": ("task-aligned", (8, 16, 32), True, {}),
    "task-aligned, untrained": ("task-aligned", (8, 16, 32), False, {}),
    "one-to-one": ("task-aligned", (8, 16, 32), True, {"top_k": 7, "keep": 1}),
    "one-to-one, untrained": ("task-aligned", (8, 16, 32), False, {"top_k": 7, "keep": 1}),
    "SimOTA": ("SimOTA", (8, 16, 32), True, {}),
    "SimOTA, untrained": ("SimOTA", (8, 16, 32), False, {}),
    "ATSS": ("ATSS", FIVE_LEVELS, None, {}),
    "FCOS": ("FCOS", FIVE_LEVELS, None, {}),
}
each_source = pytest.mark.parametrize("source", SOURCES)
each_variant = pytest.mark.parametrize("variant", VARIANTS)


class Case(NamedTuple):
    rule: Rule
    layout: Layout
    scene: Scene
    settings: dict
    theirs: tuple
    masks: list

    def assert_equals_the_peer(self, found):
        assert_same_but_for_ties(found, self.theirs, self.masks)


def case_of(variant, source, request, small=False):
    name, strides, trained, settings = VARIANTS[variant]
    rule, (side, classes) = RULES[name], (256, 5) if small else (640, 80)
    layout = rule.layout(side, strides)
    scene = rule.scene(images_from(source, request, small), layout, classes, trained)
    theirs = rule.peer(layout, classes, **settings).run(scene)
    return Case(
        rule, layout, scene, settings, theirs, open_matches(rule, layout, scene, **settings)
    )
