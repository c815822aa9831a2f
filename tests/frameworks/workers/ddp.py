"""One of two torch DDP workers. It saves its targets, and the loss and gradient of both."""

import os
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch

import gpubox

from .scene import BOXES, HALVES, LABELS, Y_PRED, assign

rank, folder = int(sys.argv[1]), Path(sys.argv[2])
torch.distributed.init_process_group(
    "gloo", (folder / "store").as_uri(), timedelta(seconds=200), world_size=2, rank=rank
)
boxes, labels, outputs = (torch.from_numpy(x[HALVES[rank]]) for x in (BOXES, LABELS, Y_PRED))
layer = torch.nn.Linear(8, 8)
layer.load_state_dict({"weight": torch.eye(8), "bias": torch.zeros(8)})
model = torch.nn.parallel.DistributedDataParallel(layer)

targets = assign(boxes, labels)
logits = model(outputs)[..., 4:].transpose(1, 2)
entropy = torch.nn.functional.cross_entropy(logits, targets.labels.long(), reduction="none")
mined = gpubox.hard_negative_mining(entropy, targets.labels)
loss = entropy[mined].sum() / (targets.labels > 0).sum()
loss.backward()
mean = loss.detach() / 2
torch.distributed.all_reduce(mean)

np.savez(folder / f"{rank}.npz", loss=mean, gradient=layer.bias.grad, **targets._asdict())
torch.distributed.barrier()
os._exit(0)  # Gloo's threads now and then abort an interpreter that is shutting down.
