"""A round: one task for each Dask chunk, and their sums added in a fixed order.

Its graph is written by hand, as `dask.delayed` would take longer than the pass.
"""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from uuid import uuid4

from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from sklearn_gdlogreg._data.lockstep import MAX_ANSWERED
from sklearn_gdlogreg._data.rows import Sums, add

FAN_IN = 16  # results that one task of the tree, or the client, adds up

Job = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class _Named:
    """A function that Dask knows by a name, and so need not hash."""

    name: str
    function: Job

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __dask_tokenize__(self) -> str:
        return self.name


class Rounds:
    """Calls `job(inputs, *own, *shared)` for each chunk, on the caller's scheduler."""

    def __init__(self, chunks: list[dict[str, Any]]) -> None:
        self.chunks = chunks
        self._names = [name for name, v in chunks[0].items() if isinstance(v, Delayed)]
        graphs = (chunk[name].dask for chunk in chunks for name in self._names)
        self._graph = dict(HighLevelGraph.merge(*graphs))

    def each(self, job: Job) -> list[Any]:
        """Return the result of each chunk."""
        return self._run(*self._tasks(job, None, ()))

    def total(
        self,
        job: Job,
        size: int,
        own: Sequence[Any] | None = None,
        shared: Sequence[Any] = (),
    ) -> Sums:
        """Add up results of about `size` numbers each.

        `own` has a tuple for each chunk, and `shared` is lazy.
        """
        graph, keys = self._tasks(job, own, shared)
        # Small results go straight to the client, which spares a step of the scheduler.
        while len(keys) > (FAN_IN if size <= MAX_ANSWERED else 1):
            starts, name = range(0, len(keys), FAN_IN), f"sum-{uuid4().hex}"
            level = {(name, i): (_sum_of, *keys[i : i + FAN_IN]) for i in starts}
            graph, keys = graph | level, list(level)
        return _sum_of(*self._run(graph, keys))

    def _tasks(
        self, job: Any, own: Sequence[Any] | None, shared: Sequence[Any]
    ) -> tuple[dict[Any, Any], list[Any]]:
        graph, name = dict(self._graph), f"chunk-{uuid4().hex}"
        for lazy in shared:
            graph.update(lazy.dask)
        job = _Named(name, job)
        if len(self.chunks) > FAN_IN:  # a task of its own is sent to each worker once
            key = f"job-{uuid4().hex}"
            graph[key], job = (copy, job), key
        given = {n: v for n, v in self.chunks[0].items() if n not in self._names}
        for i, chunk in enumerate(self.chunks):
            call = partial(_call, given, self._names, own[i] if own else ())
            needed = [*(chunk[n] for n in self._names), *shared]
            graph[name, i] = _Named(name, call), job, *(lazy.key for lazy in needed)
        return graph, [(name, i) for i in range(len(self.chunks))]

    def _run(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        return list(get_scheduler(collections=[self.chunks[0]["X"]])(graph, keys))


def _call(
    given: dict[str, Any], names: list[str], own: Any, job: Job, *computed: Any
) -> Any:
    inputs = given | dict(zip(names, computed, strict=False))
    return job(inputs, *own, *computed[len(names) :])


def _sum_of(*results: Sums) -> Sums:
    first, *others = [sums for sums in results if sums] or [()]  # skip empty chunks
    # Copied, as Dask may hand the same input to a task that it runs again.
    return reduce(add, others, deepcopy(first))
