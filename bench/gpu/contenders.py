"""gpubox and its peers as they run on a GPU.

A contender is a function of the machine and a row's host inputs that returns an `Entry`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from ..peers.namespaces import jax_namespace, numpy_namespace, torch_namespace


class Entry(NamedTuple):
    call: Callable
    plain_call: Callable | None = None  # Without the CUDA graph, whose memory cannot be watched.
    jax_bytes: int | None = None  # JAX has its own pool and streams, so it reports for itself.


def on_cupy(function):
    return lambda machine, inputs: Entry(partial(function, *map(machine.cupy.asarray, inputs)))


def on_torch(function):
    return lambda machine, inputs: Entry(partial(function, *map(machine.to_torch, inputs)))


def from_host(function):
    return lambda _, inputs: Entry(partial(function, *inputs))


def torch_peer(build, *arguments, **options):
    """A peer whose builder takes torch's `device`."""

    def enter(machine, inputs):
        convert, call = build(*arguments, device=machine.torch_device, **options)
        return Entry(partial(call, *convert(*inputs)))

    return enter


def in_graph(function):
    def enter(machine, inputs):
        tensors = [machine.to_torch(array) for array in inputs]
        replay = machine.as_graph(function, tensors)
        return Entry(partial(replay, *tensors), partial(function, *tensors))

    return enter


def in_eager_torch(formula, *constants):
    def enter(machine, inputs):
        tensors = map(machine.to_torch, (*constants, *inputs))
        return Entry(partial(formula, torch_namespace(), *tensors))

    return enter


def jax_entry(function, inputs):
    import jax
    import jax.numpy as jnp

    arrays = [jnp.asarray(array) for array in inputs]
    program = jax.jit(function).lower(*arrays).compile()
    memory = program.memory_analysis()
    return Entry(
        lambda: jax.block_until_ready(program(*arrays)),
        jax_bytes=memory.temp_size_in_bytes + memory.output_size_in_bytes,
    )


def array_peers(formula, *constants):
    """`formula(xp, *constants, *inputs)` under torch.compile, under jax.jit and in plain CuPy."""

    def compiled(machine, inputs):
        torch.compiler.reset()
        fused = torch.compile(formula, backend=machine.compiler, dynamic=False, fullgraph=True)
        bound = partial(fused, torch_namespace(), *map(machine.to_torch, constants))
        return in_graph(bound)(machine, inputs)

    def jitted(_, inputs):
        return jax_entry(partial(formula, jax_namespace()), (*constants, *inputs))

    def plain(machine, inputs):
        cupy = machine.peer_cupy
        arrays = map(cupy.asarray, (*constants, *inputs))
        return Entry(partial(formula, numpy_namespace(cupy), *arrays))

    return {"torch.compile + graph": compiled, "jax.jit": jitted, "plain CuPy": plain}
