"""Sharing one kernel call among threads.

Numba's own `parallel=True` does not survive `fork` with OpenMP, or concurrent callers without it.
Here every thread runs the same kernel, which draws task numbers from a common counter. The
caller starts at once, and never waits for a helper that has not.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model

_NANOSECONDS_PER_THREAD = 45_000  # Less work does not repay waking a helper and waiting for it.


class _Offer:
    """A helper's share in a call. Whoever takes the lock first decides whether it happens."""

    def __init__(self, kernel: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        self._call: Any = kernel, arguments
        self._lock = threading.Lock()
        self.error: Exception | None = None

    def accept(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._call[0](*self._call[1])
            except Exception as error:
                self.error = error
            finally:
                self._lock.release()

    def close(self) -> None:
        self._lock.acquire()
        self._call = None


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._offers: SimpleQueue[_Offer] = SimpleQueue()
        self._hiring = threading.Lock()
        self._size = 0

    def post(self, offers: list[_Offer]) -> None:
        # At the system's limit of threads, the caller is left with more of the work.
        with self._hiring, suppress(RuntimeError):
            while self._size < len(offers):
                threading.Thread(target=self._serve, name="gpubox", daemon=True).start()
                self._size += 1
        for offer in offers[: self._size]:
            self._offers.put(offer)

    def _serve(self) -> None:
        while True:
            self._offers.get().accept()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run_threaded(
    kernel: Callable[..., None], tasks: int, nanoseconds: float, *arguments: Any
) -> None:
    """Run `kernel(counter, *arguments)` on as many threads as its estimated time is worth."""
    arguments = np.zeros(1, np.int64), *arguments
    if nanoseconds < 2 * _NANOSECONDS_PER_THREAD:
        kernel(*arguments)
        return
    threads = min(
        tasks, int(nanoseconds // _NANOSECONDS_PER_THREAD), numba.config.NUMBA_NUM_THREADS
    )
    offers = [_Offer(kernel, arguments) for _ in range(threads - 1)]
    try:
        _pool.post(offers)
        kernel(*arguments)
    finally:
        for offer in offers:
            offer.close()
    for offer in offers:
        if offer.error:
            raise offer.error


class _Tasks(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tasks", types.int64)


@register_model(_Tasks)
class _TasksModel(models.StructModel):
    def __init__(self, manager: Any, tasks: _Tasks) -> None:
        members = [("counter", types.CPointer(types.int64)), ("count", types.int64)]
        super().__init__(manager, tasks, members)


@intrinsic
def draw(_: Any, counter: Any, count: Any) -> Any:
    """In a kernel, iterate over the task numbers under `count` that no other thread has drawn."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        tasks = cgutils.create_struct_proxy(_Tasks())(context, builder)
        tasks.counter = context.make_array(counter)(context, builder, args[0]).data
        tasks.count = args[1]
        return tasks._getvalue()

    return _Tasks()(counter, types.int64), emit


@lower_builtin("iternext", _Tasks)
def _next_task(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    tasks = cgutils.create_struct_proxy(_Tasks())(context, builder, value=args[0])
    step = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    step.first = builder.atomic_rmw("add", tasks.counter, tasks.count.type(1), "monotonic")
    step.second = builder.icmp_signed("<", step.first, tasks.count)  # Whether the loop goes on.
    return step._getvalue()
