"""Spread work over as many threads as BLAS may use, while BLAS itself uses one.

A threaded BLAS splits its sums by the thread count. Ours are split by the shape of
the data and added in order, so a result is the same bits on any number of threads.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  # its own BLAS must be loaded before we look for it
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Counts = dict[Any, int]  # the threads of each BLAS library

_BLAS = ThreadpoolController().select(user_api="blas")


def _threaded_libraries() -> Counts:
    counts = {library: library.num_threads for library in _BLAS.lib_controllers}
    return {library: n for library, n in counts.items() if n and n > 1}


def _set_threads(counts: Counts) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)
        # A recent threadpoolctl reserves OpenBLAS for the thread that set it, and the
        # thread that restores our limit may be another one.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


def _serve(jobs: SimpleQueue[Any]) -> None:
    _set_threads(dict.fromkeys(_threaded_libraries(), 1))
    with np.errstate(all="ignore"):
        for offer in iter(jobs.get, None):
            for job in offer:
                job()


class _SharedLimit:
    """One limit for all concurrent callers: the first sets it, the last lifts it.

    Ctrl-C may land anywhere. So each change is noted before it is made, and `release`
    can be repeated.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: dict[object, Counts] = {}  # and what each of them lowered
        self.original: Counts = {}
        self.per_thread: set[Any] = set()
        self.hiring = threading.Lock()  # its own, as a helper may share work too
        self.helpers: list[threading.Thread] = []
        self.dismissed: set[threading.Thread] = set()
        self.jobs: SimpleQueue[Any] = SimpleQueue()

    def acquire(self, holder: object) -> None:
        with self.lock:
            lowered = _threaded_libraries()
            if self.holders:
                # What is still unlimited here has a limit for each thread (MKL).
                self.per_thread.update(lowered)
            else:
                self.original, self.per_thread = lowered, set()
            self.holders[holder] = lowered
            _set_threads(dict.fromkeys(lowered, 1))

    def release(self, holder: object) -> None:
        with self.lock:
            if (lowered := self.holders.get(holder)) is None:
                return
            if len(self.holders) > 1:
                _set_threads({b: n for b, n in lowered.items() if b in self.per_thread})
            else:
                self._dismiss_helpers()
                _set_threads(self.original | lowered)
            del self.holders[holder]

    def _dismiss_helpers(self) -> None:
        with self.hiring:
            for _ in self.helpers:
                self.jobs.put(None)
            self.dismissed |= set(self.helpers)
            self.helpers, self.jobs = [], SimpleQueue()
        for helper in filter(threading.Thread.is_alive, self.dismissed):
            helper.join()
        self.dismissed = set()

    def n_threads(self) -> int:
        """Return the count that the user allows, through BLAS or else as OpenMP."""
        if _BLAS.lib_controllers:
            return max(self.original.values(), default=1)
        # threadpoolctl cannot see Apple's BLAS. joblib sets this in its workers.
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return int(asked) if asked.isdigit() else int(joblib.cpu_count())

    def share(self, offer: list[Callable[[], None]], n_helpers: int) -> None:
        """Offer a job to helpers. An executor refuses once the main script ends."""
        with self.hiring, suppress(RuntimeError):  # without threads, the caller does it
            if threading.current_thread() in self.dismissed:
                raise CancelledError  # so that Ctrl-C need not wait for a whole fit
            while len(self.helpers) < n_helpers:
                helper = threading.Thread(target=_serve, args=[self.jobs], daemon=True)
                self.helpers.append(helper)
                helper.start()
            for _ in range(n_helpers):
                self.jobs.put(offer)


_limit = _SharedLimit()


def _forget_parent() -> None:
    """Start afresh after a fork: the parent's fits and threads did not come along."""
    global _limit
    inherited, _limit = _limit, _SharedLimit()
    if inherited.holders:
        _set_threads(inherited.original)


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_forget_parent)


def own_threads(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function with BLAS held to one thread, so that `fold` can use the rest.

    NumPy is silent meanwhile, as overflow is an outcome that the caller looks for.
    """

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        limit, holder = _limit, object()
        try:
            try:
                limit.acquire(holder)
                with np.errstate(all="ignore"):
                    return function(*args, **kwargs)
            finally:
                limit.release(holder)
        finally:
            limit.release(holder)  # in case Ctrl-C cut the first one short

    return limited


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
    errors: SimpleQueue[BaseException | None] = SimpleQueue()  # one for each item

    def work() -> None:
        nonlocal n_combined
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
            errors.put(None)

    def assist() -> None:
        try:
            work()
        except BaseException as error:
            errors.put(error)

    offer = [assist]  # is withdrawn, or busy helpers' queue would keep our arrays alive
    try:
        _limit.share(offer, min(_limit.n_threads(), len(items)) - 1)
        work()
        for _ in items:
            if error := errors.get():
                raise error
    finally:
        offer.clear()
        waiting.clear()  # after an error or Ctrl-C, the helpers start nothing new
    return total[0]


def each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to the items in parallel and list the results."""
    if len(items) == 1:
        return [function(items[0])]
    return fold(lambda item: [function(item)], items, list.__iadd__)
