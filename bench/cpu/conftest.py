import pytest

from ..contenders import DENSE
from ..memory import watched
from ..scenes import boxes_without_a_positive

SLOW_FROM = 0.02  # Seconds. A slower call gets half a second of rounds, and no more warming up.


@pytest.fixture
def measure_on_scene(benchmark, measure):
    """Checks a contender's result with `check`, and takes its time and its peak memory."""

    def run(row, contender, peer, scene, check):
        arguments = peer.convert(scene)
        result, seconds, peak = watched(peer.call, *arguments)
        found = peer.read(scene, result)
        check(result, found)
        del result
        benchmark.extra_info["unmatched"] = boxes_without_a_positive(scene, found[0])

        if seconds < 1 or contender in ("gpubox", DENSE):  # The first call may have compiled.
            seconds, peak = watched(peer.call, *arguments)[1:]
        benchmark.extra_info["peak_mb"] = peak
        if seconds < SLOW_FROM or contender == "gpubox":
            # Three copies in turn, so that the few scores that are read do not stay in the cache.
            copies = [peer.convert(scene.rolled(steps)) for steps in (5, 11)]
            measure(row, contender, peer.call, [arguments, *copies])
        else:
            benchmark.group, benchmark.extra_info["contender"] = row, contender
            benchmark.pedantic(peer.call, arguments, rounds=max(int(0.5 / seconds), 1))

    return run
