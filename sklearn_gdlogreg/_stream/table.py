"""What a stream of sparse rows remembers: a line for each column that it has seen.

A chunk moves only the weights of its own columns, so a call reads and writes only
their lines. A line notes the totals at which it was written. All rows since then had
a zero there, which is enough to bring it up to date when it is read.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._objective.hessian import Diagonal
from sklearn_gdlogreg._stream.seen import Seen
from sklearn_gdlogreg._types import Floats, Indices

GROWTH = 1.5  # of the room for lines, so that copying them costs little for each


class Table:
    """A view of the stored state, which `write` changes in place.

    Beside the totals of `Seen`, the state has `lines` (name: array), of which the first
    `n_lines` are in use. Line 0 is all zeros, and serves the columns yet unseen.
    """

    def __init__(self, state: Seen) -> None:
        self.state = state

    @classmethod
    def of(cls, seen: Seen | None, n_columns: int) -> "Table":
        """Return the table of a state, which may still have an entry for each column."""
        if seen and "lines" in seen:
            return cls(seen)
        lines = {"column": np.full(1, -1, np.intp)}
        table = cls(
            {"n_columns": n_columns, "n_lines": 1, "lines": lines, "weight": 0.0}
        )
        if seen:
            used = np.flatnonzero((seen["mean"] != 0) | (seen["variance"] != 0))
            table.write(used, _restricted(seen, used), 0.0, None)
        return table

    def stored(self) -> Seen:
        """Return a copy of the state, with no spare room and no index."""
        state = {name: value for name, value in self.state.items() if name != "index"}
        lines = {name: self.used(name).copy() for name in state["lines"]}
        return state | {"lines": lines}

    def used(self, name: str) -> Any:
        """Return a view of one field of all lines."""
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
        table._put(columns, {"coef": weights[columns]})
        return table

    def read(self, places: Indices) -> Seen | None:
        """Return what is remembered of the rows, as if they had only some columns."""
        state = self.state
        if not (weight := state["weight"]):
            return None

        def field(name: str) -> Any:
            return state["lines"][name].take(places, axis=0)

        mean, variance = _diluted(
            field("mean"), field("variance"), field("weight") / weight
        )
        seen = {
            "weight": weight,
            "loss": state["loss"],
            "mean": mean,
            "variance": variance,
        }
        if "total" in state:
            total, then, centre = state["total"], field("total"), field("centre")
            gradient = field("gradient") + then * centre * state["drift"]
            gradient = without_shared(np.concatenate([gradient, [state["gradient"]]]))
            centre, spread = _diluted(centre, field("spread"), then / total)
            curvature = [total / weight, centre, spread * (total / weight)]
            seen |= {"gradient": gradient / weight, "curvature": curvature}
            seen["offset"] = np.zeros(len(places))
        if "tally" in state:
            seen["class_sums"] = np.concatenate(
                [field("class_sums"), [state["class_sums"]]]
            )
        return seen

    def write(
        self,
        columns: Indices,
        seen: Seen,
        drift: Floats | float,
        weights: Floats | None,
    ) -> None:
        """Keep what is now remembered of some columns, and their weights.

        The rows' mean score has moved by `drift`. That changes the gradient of every
        column by `total·centre·drift`, which is added when its line is read.
        """
        weight, state = seen["weight"], self.state
        totals = {"weight": weight, "loss": seen["loss"]}
        fields = {"mean": seen["mean"], "variance": seen["variance"]}
        fields["weight"] = np.full((1, 1), weight)
        if "curvature" in seen:
            (total, centre, spread), gradient = (
                seen["curvature"],
                weight * seen["gradient"],
            )
            origin, drift = seen["offset"][:, None], state.get("drift", 0.0) + drift
            centre, spread, total = centre + origin, spread / total, weight * total
            own = gradient[:-1] + origin * gradient[-1] - total * centre * drift
            totals |= {"total": total, "gradient": gradient[-1], "drift": drift}
            fields |= {
                "total": total[None],
                "centre": centre,
                "spread": spread,
                "gradient": own,
            }
        if "tally" in seen:
            totals |= {"tally": seen["tally"], "class_sums": seen["class_sums"][-1]}
            fields["class_sums"] = seen["class_sums"][:-1]
        if weights is not None:
            fields["coef"] = weights
            state["dtype"] = np.result_type(weights, state["dtype"]).name
        self._put(columns, fields)
        for name in state["lines"].keys() - {"column", *fields}:
            del state["lines"][name]
        for name in state.keys() - {"n_columns", "n_lines", "lines", "index", "dtype"}:
            del state[name]
        state |= totals

    def _put(self, columns: Indices, fields: Mapping[str, Floats]) -> None:
        """Overwrite some fields of these columns, and give each new column a line."""
        places, state = self.places(columns), self.state
        lines, is_new = state["lines"], places == 0
        n_lines = state["n_lines"] + int(np.count_nonzero(is_new))
        if n_lines > len(lines["column"]):
            for name, values in lines.items():
                lines[name] = np.zeros(
                    (int(GROWTH * n_lines), *values.shape[1:]), values.dtype
                )
                lines[name][: len(values)] = values
        places[is_new] = np.arange(state["n_lines"], n_lines)
        state["index"][columns], state["n_lines"] = places, n_lines
        lines["column"][places] = columns
        for name, values in fields.items():
            if name not in lines:
                lines[name] = np.zeros((len(lines["column"]), values.shape[1]))
            if values.shape[1] == 1:  # NumPy is far faster on vectors
                lines[name][:, 0][places] = values[:, 0]
            else:
                lines[name][places] = values


def _diluted(mean: Floats, variance: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Return the moments of rows that are this share of all, where the rest are 0."""
    return share * mean, share * (variance + (1 - share) * mean**2)


def _restricted(seen: Seen, columns: Indices) -> Seen:
    """Return what a state with an entry for each column knows of some of them."""
    found, entries = dict(seen), np.append(columns, -1)
    for name in found.keys() & {"mean", "variance", "offset"}:
        found[name] = seen[name][columns]
    for name in found.keys() & {"gradient", "class_sums"}:
        found[name] = seen[name][entries]
    if "curvature" in seen:
        total, centre, spread = seen["curvature"]
        found["curvature"] = Diagonal(total, centre[columns], spread[columns])
    return found
