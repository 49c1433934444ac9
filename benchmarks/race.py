"""Race "auto" against the fastest peer that reaches the same objective."""

import json
import multiprocessing
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from math import inf
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks import datasets, peers
from benchmarks.measure import ACCURACY, RESULTS, Row, best_time, objective

TOLERANCES = [10.0**-digits for digits in range(-1, 13)]
TIGHT_TOL = 1e-6  # ours for finding the minimum: the gap goes with its square
CAP_SECONDS = 30.0
CAP_OVER_RIVAL = 2.5  # a peer this far behind cannot win with another thread count
MIN_CAP_SECONDS = 2.0
FINALIST = 2.0  # a peer this close to the fastest is timed again, beside us
WARM_UP_ITERATIONS = 16
ROUNDS = 2  # of alternating final timings


class Entry(NamedTuple):
    """One contender's settings."""

    name: str
    tol: float | None = None
    threads: int = 2


class Fit(NamedTuple):
    """What one contender achieved."""

    seconds: float
    objective: float
    n_iter: int
    warned: bool


class Problem(NamedTuple):
    """A set and a penalty."""

    name: str
    folder: Path | None
    l1_ratio: float


_warm: set[Problem] = set()


def _warm_up(problem: Problem, entry: Entry) -> None:
    """Load the data, import the peer and let it compile, all outside the cap."""
    X, y = datasets.load(problem.name, problem.folder)
    step = len(y) // 50
    model = peers.build(entry.name, 0.1, problem.l1_ratio, 1, entry.threads)
    with warnings.catch_warnings(action="ignore"):
        if entry.name != peers.OURS:
            model.fit(X[::step, :20], y[::step] > y.mean())
        elif problem not in _warm:  # only a long fit loads the kernels
            _warm.add(problem)
            model.set_params(max_iter=WARM_UP_ITERATIONS, tol=1e-4).fit(X, y)


def _fit(problem: Problem, entry: Entry, seconds: float) -> Fit:
    X, y = datasets.load(problem.name, problem.folder)
    model = peers.build(entry.name, entry.tol, problem.l1_ratio, len(y), entry.threads)
    with (
        threadpool_limits(entry.threads),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        try:
            elapsed = best_time(lambda: model.fit(X, y), seconds)
        except ConvergenceWarning:  # newton-cd raises it when its line search fails
            return Fit(inf, inf, 0, True)
    n_iter = model.n_iter_[0] if entry.name == peers.OURS else 0
    reached = objective(model, X, y, l1_ratio=problem.l1_ratio)
    return Fit(elapsed, reached, int(n_iter), bool(caught))


class Track:
    """Run fits in child processes. One is replaced when a fit outlasts its cap."""

    def __init__(self) -> None:
        self._pools: dict[bool, Pool] = {}

    def fit(
        self, problem: Problem, entry: Entry, cap: float, seconds: float = 0.05
    ) -> Fit | None:
        """Return the best fit in `seconds` of repeats, or None if it was capped."""
        older = entry.name.startswith("intelex")
        if older not in self._pools:
            path = [str(peers.OLDER_SKLEARN)] * older + sys.path
            with patch.object(sys, "path", path):  # a child starts with this one
                self._pools[older] = multiprocessing.get_context("spawn").Pool(1)
        pool = self._pools[older]
        pool.apply(_warm_up, (problem, entry))
        try:
            job = pool.apply_async(_fit, (problem, entry, seconds))
            return job.get(cap + seconds + 1)
        except multiprocessing.TimeoutError:
            self._pools.pop(older).terminate()
            return None

    def close(self) -> None:
        """End the child processes."""
        for pool in self._pools.values():
            pool.terminate()


def qualify(
    track: Track, problem: Problem, minimum: float, cap: float
) -> dict[str, Any]:
    """Find each peer's loosest `tol` that reaches `minimum`, and its best threads."""
    X, y = datasets.load(problem.name, problem.folder)
    qualified: dict[str, Any] = {}
    for name in peers.names(problem.l1_ratio, X.shape[1], y.max() + 1):
        qualified[name] = "short of the minimum"
        previous = None
        for tol in TOLERANCES:
            fit = track.fit(problem, Entry(name, tol), cap)
            if fit is None:
                qualified[name] = f"capped at {cap:.0f} s"
                break
            if fit.objective <= minimum * (1 + ACCURACY):
                alone = track.fit(problem, Entry(name, tol, 1), fit.seconds)
                faster = alone if alone and alone.seconds < fit.seconds else fit
                threads = 1 if faster is alone else 2
                qualified[name] = [faster.seconds, tol, threads, fit.objective]
                cap = min(cap, max(MIN_CAP_SECONDS, CAP_OVER_RIVAL * faster.seconds))
                break
            if fit.objective == previous and tol < ACCURACY**1.5:
                break  # another of its stopping rules ends the fit
            previous = fit.objective
    return qualified


def final(
    track: Track,
    problem: Problem,
    minimum: float,
    qualified: dict[str, Any],
    cap: float,
) -> Row:
    """Time us and the peers that came close to winning, turn and turn about."""
    times = {n: found for n, found in qualified.items() if isinstance(found, list)}
    fastest = min((found[0] for found in times.values()), default=cap)
    quick = fastest < MIN_CAP_SECONDS
    entries = [Entry(peers.OURS)] + [
        Entry(name, tol, threads)
        for name, (seconds, tol, better, _) in times.items()
        for threads in ((1, 2) if quick else (better,))
        if seconds <= FINALIST * fastest
    ]
    best: dict[str, Fit] = {}
    for entry in entries * (ROUNDS if quick else 1):
        fit = track.fit(problem, entry, 10 * CAP_SECONDS, seconds=0.25)
        if fit is None:
            raise TimeoutError(f"{entry.name} did not finish {problem.name}")
        best[entry.name] = min(fit, best.get(entry.name, fit))
    ours = best.pop(peers.OURS)
    rival = min(best, key=best.__getitem__, default="none within the cap")
    rival_seconds = best[rival].seconds if best else cap
    minimum = min([minimum, *(found[3] for found in times.values())])
    return {
        "set": problem.name,
        "iterations": ours.n_iter,
        "gap": ours.objective / minimum - 1,
        "warned": ours.warned,
        "ours": ours.seconds,
        "rival": rival,
        "theirs": rival_seconds,
        "ratio": rival_seconds / ours.seconds,
    }


def _race(folder: Path | None, l1_ratio: float) -> Iterator[Row]:
    # Finding the peers' settings takes most of the time, so they are kept for a rerun.
    kept = RESULTS / f"peer-settings-{l1_ratio:g}.json"
    known = json.loads(kept.read_text()) if kept.exists() else {}
    with closing(Track()) as track:
        for name in datasets.catalogue(folder):
            problem = Problem(name, folder, l1_ratio)
            if name not in known:
                # Any peer that ends lower still replaces this as the minimum.
                tight = track.fit(
                    problem, Entry(peers.OURS, TIGHT_TOL), 20 * CAP_SECONDS
                )
                if tight is None:
                    raise TimeoutError(f"no minimum was found for {name}")
                cap = max(CAP_SECONDS, tight.seconds)  # no less than we take
                qualified = qualify(track, problem, tight.objective, cap)
                known[name] = tight.objective, qualified, cap
                kept.write_text(json.dumps(known))
            yield final(track, problem, *known[name])


def auto(folder: Path | None) -> Iterator[Row]:
    """Race on every set with the default L2 penalty."""
    return _race(folder, 0.0)


def l1(folder: Path | None) -> Iterator[Row]:
    """Race on every set with an L1 penalty."""
    return _race(folder, 1.0)
