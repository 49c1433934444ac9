"""What a stream of sparse rows remembers: a line for each column that it has seen.

A chunk moves only the weights of its own columns, so a call reads and writes only
their lines. A line notes the totals at which it was written. All rows since then had
a zero there, which is enough to bring it up to date when it is read.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._stream.seen import Seen
from sklearn_gdlogreg._types import Floats, Indices

GROWTH = 2  # of the room for lines, so that copying them costs little for each


@dataclass(frozen=True)
class Table:
    """A view of a stored state, which `write` changes in place.

    `totals` has the parts of `Seen` that are for no one column. `lines` has each line's
    `column`, its `coef` and its `figures`, whose names and widths are the `layout`.
    Only the first `n_lines` are in use. Line 0 is all zeros, for any unseen column.
    """

    state: Seen

    @classmethod
    def of(cls, seen: Seen | None, n_columns: int) -> "Table":
        """Return the table of a state, which may still list every column."""
        if seen and "lines" in seen:
            return cls(seen)
        lines = {"column": np.full(1, -1, np.intp)}
        table = cls(
            {"n_columns": n_columns, "n_lines": 1, "lines": lines, "weight": 0.0}
        )
        table.state["totals"] = {}
        if seen:
            used = np.flatnonzero((seen["mean"] != 0) | (seen["variance"] != 0))
            table.write(used, np.zeros_like(used), _restricted(seen, used), 0.0)
        return table

    def stored(self) -> Seen:
        """Return a copy of the state, with no spare room and no index."""
        state = {name: value for name, value in self.state.items() if name != "index"}
        return state | {
            "lines": {name: self.used(name).copy() for name in state["lines"]}
        }

    def used(self, name: str) -> Any:
        """Return a view of one part of all lines."""
        return self.state["lines"][name][: self.state["n_lines"]]

    @property
    def columns(self) -> Indices:
        """List the columns that have a line."""
        columns: Indices = self.used("column")[1:]
        return columns

    @property
    def index(self) -> Indices:
        """Return the line of each of the model's columns, or 0 if it has none."""
        if "index" not in (state := self.state):
            index = np.zeros(state["n_columns"], np.int32)
            index[self.columns] = np.arange(1, state["n_lines"])
            state.update(self.stored(), index=index)  # loaded arrays may be read-only
        found: Indices = state["index"]
        return found

    def places(self, columns: Indices) -> Indices:
        """Return the lines of some columns."""
        return self.index.take(columns).astype(np.intp)

    def weights(self, by_line: Floats | None = None) -> Floats:
        """Return the model's weights, or others, as (columns, outputs)."""
        lines = self.used("coef") if by_line is None else by_line
        weights = np.zeros((self.state["n_columns"], lines.shape[1]))
        weights[self.columns] = lines[1:]
        return weights

    @property
    def coef(self) -> Floats:
        """Return the model's weights as `coef_`."""
        return self.weights().astype(self.state["dtype"], copy=False).T

    def holds(self, coef: Any) -> bool:
        """Say whether `coef` would come out as just this array."""
        if not (isinstance(coef, np.ndarray) and "coef" in self.state["lines"]):
            return False
        return coef.dtype == self.state["dtype"] and np.array_equal(coef, self.coef)

    def with_weights(self, weights: Floats) -> "Table":
        """Return a copy in which these are the model's weights."""
        table = Table(self.stored() | {"dtype": weights.dtype.name})
        columns = np.union1d(self.columns, weights.any(axis=1).nonzero()[0])
        table._allot(columns, places := table.places(columns))
        table.write_weights(places, weights[columns])
        return table

    def read(self, places: Indices) -> Seen | None:
        """Return what is remembered of the rows, as if they had only some columns."""
        if not (weight := self.state["weight"]):
            return None
        totals, layout = self.state["totals"], self.state["layout"]
        figures = np.asfortranarray(self.used("figures").take(places, axis=0))
        line = _by_name(figures, layout)

        mean, variance = _diluted(
            line["mean"], line["variance"], line["weight"] / weight
        )
        seen = {
            "weight": weight,
            "loss": totals["loss"],
            "mean": mean,
            "variance": variance,
        }
        if (total := totals.get("total")) is not None:
            gradient = (
                line["gradient"] + line["total"] * line["centre"] * totals["drift"]
            )
            gradient = without_shared(np.concatenate([gradient, [totals["gradient"]]]))
            centre, spread = _diluted(
                line["centre"], line["spread"], line["total"] / total
            )
            curvature = [total / weight, centre, spread * (total / weight)]
            seen |= {"gradient": gradient / weight, "curvature": curvature}
            seen["offset"] = np.zeros(len(places))
        if "tally" in self.state:
            seen["class_sums"] = np.concatenate([line["sums"], [totals["sums"]]])
        return seen

    def write(
        self, columns: Indices, places: Indices, seen: Seen, drift: Floats | float
    ) -> None:
        """Keep what is now remembered of some columns, and fill in their `places`.

        The rows' mean score has moved by `drift`. That changes the gradient of every
        column by `total·centre·drift`, which is added when its line is read.
        """
        weight, state = seen["weight"], self.state
        totals = {"loss": seen["loss"]}
        line = {
            "weight": np.full((1, 1), weight),
            "mean": seen["mean"],
            "variance": seen["variance"],
        }
        if "curvature" in seen:
            total, centre, spread = seen["curvature"]
            gradient, origin = weight * seen["gradient"], seen["offset"][:, None]
            drift = drift + state["totals"].get("drift", 0)
            centre, spread, total = centre + origin, spread / total, weight * total
            own = gradient[:-1] + origin * gradient[-1] - total * centre * drift
            totals |= {"total": total, "gradient": gradient[-1], "drift": drift}
            line |= {
                "total": total[None],
                "centre": centre,
                "spread": spread,
                "gradient": own,
            }
        state.pop("tally", None)
        if "tally" in seen:
            state["tally"], totals["sums"] = seen["tally"], seen["class_sums"][-1]
            line["sums"] = seen["class_sums"][:-1]

        self._allot(columns, places)
        layout = {name: values.shape[1] for name, values in line.items()}
        figures = np.empty((len(places), sum(layout.values())))
        for name, part in _by_name(figures, layout).items():
            part.T[...] = line[name].T
        self._put(places, "figures", figures)
        state.update(weight=weight, totals=totals, layout=layout)

    def write_weights(self, places: Indices, weights: Floats) -> None:
        """Overwrite the weights of some lines. Once one needs float64, all have it."""
        self._put(places, "coef", weights)
        self.state["dtype"] = np.result_type(weights, self.state["dtype"]).name

    def _allot(self, columns: Indices, places: Indices) -> None:
        """Give a line to each column that has none, and note it in `places`."""
        state, index = self.state, self.index
        lines, new = state["lines"], (places == 0).nonzero()[0]
        start, end = state["n_lines"], state["n_lines"] + len(new)
        if end > len(lines["column"]):
            for name, values in lines.items():
                lines[name] = np.zeros((GROWTH * end, *values.shape[1:]), values.dtype)
                lines[name][:start] = values[:start]
        index[columns[new]] = places[new] = np.arange(start, end)
        lines["column"][start:end], state["n_lines"] = columns[new], end

    def _put(self, places: Indices, name: str, values: Floats) -> None:
        """Overwrite a part of some lines. Figures that come or go are at its end."""
        lines, width = self.state["lines"], values.shape[1]
        old = lines.get(name, np.empty((len(lines["column"]), 0)))
        if old.shape[1] != width:
            lines[name] = np.pad(
                old[:, :width], [(0, 0), (0, max(width - old.shape[1], 0))]
            )
        whole = np.dtype((np.void, 8 * width))  # NumPy moves one item faster than a row
        lines[name].view(whole).put(
            places, np.ascontiguousarray(values, float).view(whole)
        )


def _by_name(figures: Floats, layout: dict[str, int]) -> dict[str, Floats]:
    spans = pairwise(accumulate(layout.values(), initial=0))
    return {name: figures[:, a:b] for name, (a, b) in zip(layout, spans, strict=True)}


def _diluted(mean: Floats, variance: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Return the moments of rows that are this share of all, where the rest are 0."""
    return share * mean, share * (variance + (1 - share) * mean**2)


def _restricted(seen: Seen, columns: Indices) -> Seen:
    """Return what a state with an entry for each column knows of some of them."""
    found, entries = dict(seen), np.append(columns, -1)
    for name in found.keys() & {"mean", "variance", "offset"}:
        found[name] = seen[name][columns]
    if "curvature" in seen:
        total, centre, spread = seen["curvature"]
        found["curvature"] = total, centre[columns], spread[columns]
        found["gradient"] = seen["gradient"][entries]
    return found
