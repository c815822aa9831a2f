"""DataLoader workers give the targets of their parent, which has used the Assigner before."""

import sys

import numpy as np
import torch

from .scene import BOXES, LABELS, assign


class Batches(torch.utils.data.Dataset):
    """Each is large enough for the kernels' thread pool."""

    def __init__(self):
        self.assign = assign

    def __len__(self):
        return 4

    def __getitem__(self, index):
        images = np.arange(index, index + 256) % len(BOXES)
        return self.assign(torch.from_numpy(BOXES[images]), LABELS[images])


if __name__ == "__main__":
    batches = Batches()
    expected = [batches[index] for index in range(len(batches))]
    loader = torch.utils.data.DataLoader(
        batches, None, num_workers=2, multiprocessing_context=sys.argv[1], timeout=200
    )
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)
    print("equal")
