"""Spread work over as many threads as BLAS may use, while BLAS itself uses one.

A threaded BLAS splits its sums by the thread count. Ours are split by the shape of
the data and added in order, so a result is the same bits on any number of threads.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  # its own BLAS must be loaded before we look for it
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


_BLAS = ThreadpoolController().select(user_api="blas")
_NO_LIBRARY = _BLAS.select(internal_api=[])


def _set_threads(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)
    if counts:
        # threadpoolctl reserves OpenBLAS for the thread that set it until a `with`
        # ends, and the thread that restores our limit may be another one.
        with _NO_LIBRARY.limit():
            pass


def _limit_to_one_thread() -> dict[Any, int]:
    """Limit BLAS as this thread sees it, and return the counts that were lowered."""
    counts = {library: library.num_threads for library in _BLAS.lib_controllers}
    lowered = {library: n for library, n in counts.items() if n and n > 1}
    _set_threads(dict.fromkeys(lowered, 1))
    return lowered


class _SharedLimit:
    """One limit for all concurrent callers: the first sets it, the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.original: dict[Any, int] = {}
        self.per_thread: set[Any] = set()
        self.n_threads = 1
        self.pool: ThreadPoolExecutor | None = None

    def acquire(self) -> dict[Any, int]:
        with self.lock:
            lowered = _limit_to_one_thread()
            if self.holders == 0:
                self.original, self.per_thread = lowered, set()
                self.n_threads = max(lowered.values(), default=1)
            else:  # still unlimited here, so it keeps a limit for each thread (MKL)
                self.per_thread.update(lowered)
            self.holders += 1
            return lowered

    def release(self, lowered: dict[Any, int]) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders:
                _set_threads({b: n for b, n in lowered.items() if b in self.per_thread})
                return
            _set_threads(self.original | lowered)
            pool, self.pool = self.pool, None
        if pool:
            pool.shutdown()

    def helpers(self) -> ThreadPoolExecutor:
        with self.lock:
            self.pool = self.pool or ThreadPoolExecutor(
                self.n_threads - 1, initializer=_limit_to_one_thread
            )
            return self.pool


_limit = _SharedLimit()


def _forget_parent() -> None:
    """Start afresh after a fork: the parent's fits and threads did not come along."""
    global _limit
    inherited, _limit = _limit, _SharedLimit()
    if inherited.holders:
        _set_threads(inherited.original)


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_forget_parent)


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread, so that `fold` can use the threads in its place."""
    limit = _limit
    lowered = limit.acquire()
    try:
        yield
    finally:
        limit.release(lowered)


def fold(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    combine: Callable[[Result, Result], Result],
) -> Result:
    """Apply `function` to the items in parallel and combine the results in order."""
    waiting = list(enumerate(items))[::-1]
    finished: dict[int, Result] = {}
    total: list[Result] = []
    n_combined = 0
    lock = threading.Lock()
    error_handling = np.geterr()  # NumPy keeps it for each thread

    def work() -> None:
        nonlocal n_combined
        with np.errstate(**error_handling):
            while True:
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                result = function(item)
                with lock:
                    finished[position] = result
                    while n_combined in finished:
                        result = finished.pop(n_combined)
                        total[:] = [combine(total[0], result) if total else result]
                        n_combined += 1

    n_helpers = min(_limit.n_threads, len(items)) - 1
    helpers = [_limit.helpers().submit(work) for _ in range(n_helpers)]
    try:
        work()
    finally:
        waiting.clear()  # after an error or Ctrl-C, the helpers start nothing new
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return total[0]


def each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to the items in parallel and list the results."""
    if len(items) == 1:
        return [function(items[0])]
    return fold(lambda item: [function(item)], items, list.__iadd__)
