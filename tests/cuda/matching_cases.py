"""Cases, as in `cases`, for Hungarian matching, proposals and sampling."""

import numpy as np

import gpubox
from tests.support.strategies import lattice_boxes, smooth_boxes


def query_arrays(rows=40, queries=60):
    """Two layers of three images: one with padding among its boxes, one full and one empty."""
    rng = np.random.default_rng(6)
    boxes = smooth_boxes(rng, 3 * rows, 0.1).reshape(3, rows, 4)
    boxes[0, ::2] = boxes[2] = 0
    predicted = smooth_boxes(rng, 6 * queries, 0.1).reshape(2, 3, queries, 4)
    return boxes, rng.integers(1, 5, (3, rows)), predicted, rng.random((2, 3, queries, 5), "f4")


def contested_queries(backend, rows=40, queries=70, dtype="f4", **settings):
    """In two groups, so that one image has fewer boxes than a group has queries, and one more."""
    boxes, labels, predicted, scores = query_arrays(rows, queries)
    predicted[0, :, 3] = scores[1, :, 5] = np.nan
    scores[:, :, 8:12, :4][..., np.eye(4, dtype=bool)] = np.nan  # Each is read for some boxes only.
    assign = gpubox.HungarianAssigner(groups=2, backend=backend, check=False, **settings)
    return assign(boxes, labels, predicted.astype(dtype), scores.astype(dtype))


def queries_beyond_shared_memory(backend):
    return contested_queries(backend, 4, 2100, class_cost="softmax", from_logits=True)


def tied_proposals(backend):
    rng = np.random.default_rng(7)
    proposals, boxes = (lattice_boxes(rng, 2 * n, 6, 4).reshape(2, n, 4) for n in (150, 40))
    proposals[:, ::7] = boxes[:, ::5] = 0
    return gpubox.match_proposals(proposals, boxes, backend=backend)


def sampling(backend, shape=(3, 3000)):
    labels = np.random.default_rng(8).choice([1, -1, 0], shape, p=[0.1, 0.1, 0.8])
    labels[0, 500:] = -1
    return (gpubox.sample_balanced(labels, 300, seed=2**40 + 5, backend=backend),)


ALL = contested_queries, queries_beyond_shared_memory, tied_proposals, sampling
