import warnings

import numpy as np
import pytest

import gpubox
from tests.support.strategies import smooth_boxes

REAL_CLASSES = {"voc2012": None, "widerface": ["face"], "bccd": ["RBC", "WBC", "Platelets"]}


@pytest.fixture(scope="session", params=["generated", *REAL_CLASSES])
def images(request):
    """Lists of 24 images' boxes in 0..1, and of their labels."""
    rng = np.random.default_rng(0)
    if request.param == "generated":
        counts = rng.integers(1, 25, 24)
        return [smooth_boxes(rng, n) for n in counts], [rng.integers(1, 21, n) for n in counts]
    folder = request.getfixturevalue("real_data") / request.param
    with warnings.catch_warnings(action="ignore"):
        data = gpubox.voc.load(folder, REAL_CLASSES[request.param])
    batches = [data.batch([index]) for index in rng.choice(len(data), 24, replace=False)]
    return [boxes[0] for boxes, _ in batches], [labels[0] for _, labels in batches]
