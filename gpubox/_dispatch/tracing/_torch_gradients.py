"""An operation's backward pass as torch's gradient."""

from collections.abc import Sequence
from typing import Any

import torch

from ..._arrays import Array
from ..._arrays._torch import LIBRARY as TORCH
from ..operation import Operation


def gradients(
    run: Any, operation: Operation, values: Sequence[Array], upstream: Array
) -> list[Array]:
    """One for each argument, from those and the saved results."""
    given = values[: len(operation.arguments)]
    own, constants = given[: operation.differentiable], given[operation.differentiable :]
    if not torch.is_grad_enabled():
        found = run(operation.backward(), (*values, upstream))
    else:  # `create_graph=True`

        def traced(*varied: Array) -> Array:
            return operation.portable(TORCH, *varied, *constants)[0]

        found = torch.func.vjp(traced, *own)[1](upstream)
    return [*found, *[None] * len(constants)]
