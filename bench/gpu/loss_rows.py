"""The losses with their gradients, in float32 and bfloat16.

Their CUDA graphs read the inputs where they lie, as a graph of a whole training step would.
"""

from functools import partial

import torch

from gpubox._arrays import dtype_named

from .. import losses as kinds
from ..peers.losses import jax_operations, through_jax, through_torch, torch_operations
from .contenders import Entry, jax_entry


def _in_dtype(work, inputs, dtype):
    return [x.astype(dtype_named(dtype)) if at < work.outputs else x for at, x in enumerate(inputs)]


def _contenders(work, dtype):
    """gpubox's, and its peers'."""

    def in_torch(loss, machine, inputs, graph=False):
        tensors = [machine.to_torch(array) for array in inputs]
        tensors[: work.outputs] = [x.to(getattr(torch, dtype)) for x in tensors[: work.outputs]]
        call = partial(through_torch(loss, work.outputs), *tensors)
        return Entry(machine.as_graph(call, []), call) if graph else Entry(call)

    def in_cupy(machine, inputs):
        arrays = [machine.cupy.asarray(array) for array in _in_dtype(work, inputs, dtype)]

        def call():
            loss, *gradients = work.ours(*arrays, return_gradient=True)
            return *gradients, loss

        return Entry(call)

    def compiled(machine, inputs):
        torch.compiler.reset()
        fused = torch.compile(work.dense, backend=machine.compiler, dynamic=False, fullgraph=True)
        entry = in_torch(partial(fused, torch_operations()), machine, inputs, graph=True)
        entry.call()
        return entry

    def jitted(_, inputs):
        call = through_jax(partial(work.dense, jax_operations()), work.outputs)
        return jax_entry(call, _in_dtype(work, inputs, dtype))

    ours = {
        "gpubox, CuPy": in_cupy,
        "gpubox, torch": partial(in_torch, work.ours),
        "gpubox, torch graph": partial(in_torch, work.ours, graph=True),
    }
    eager = partial(in_torch, work.eager_loss())
    return ours, {"eager torch": eager, "torch.compile + graph": compiled, "jax.jit": jitted}


def loss_rows(tiny):
    """Each `Row`'s fields."""
    for name, build, shape, targets in (
        ("multibox", kinds.multibox, (32, 8732, 81), {"speedup": (2, None)}),
        ("focal", kinds.focal, (8, 120_087, 80), {"speedup": (1, None), "bandwidth": (0.7, 0.9)}),
    ):
        work = build((2, 300, 5) if tiny else shape)
        for dtype in "float32", "bfloat16":
            title = f"{name} loss with gradients, {' x '.join(map(str, shape))}, {dtype}"
            # The forward pass reads the logits. Focal loss's backward pass reads them again.
            reads = (
                work.inputs[0].size * dtype_named(dtype).itemsize * (2 if name == "focal" else 1)
            )
            yield title, work.inputs, *_contenders(work, dtype), targets | {"read_bytes": reads}
