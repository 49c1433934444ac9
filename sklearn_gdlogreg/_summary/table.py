"""What `summarize` returns, and how it prints."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from sklearn_gdlogreg._types import Array, Floats

LABELS = "class", "term"  # the columns that hold no figures


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The coefficient table of a model. It prints as one, in text and in HTML.

    Attributes
    ----------
    table : dict of ndarray
        The columns `term`, `coef`, `std_error`, `z`, `p_value`, `ci_low`, `ci_high` and
        `odds_ratio`, with the intercept as the first row. A softmax also has `class`,
        and all the terms for each class but its first.
    covariance : ndarray of shape (n_terms, n_terms)
        Of the coefficients, in the order of the table.
    log_likelihood : float
        Summed over the rows, each as often as its weight says.
    aic : float
        `2·k - 2·log_likelihood`, for the k parameters that are not redundant.
    bic : float
        `k·log(n) - 2·log_likelihood`, for rows of the total weight n.
    """

    table: dict[str, Array]
    covariance: Floats
    log_likelihood: float
    aic: float
    bic: float
    _heading: str

    @property
    def redundant(self) -> list[str]:
        """The terms that the rows cannot tell from others. Their rows hold NaN."""
        terms = self.table["term"][np.isnan(self.table["std_error"])]
        return list(dict.fromkeys(terms.tolist()))

    def _cells(self) -> list[list[str]]:
        rows = zip(*self.table.values(), strict=True)
        return [list(self.table), *(list(map(_cell, self.table, row)) for row in rows)]

    def _notes(self) -> list[str]:
        notes = [
            f"Log likelihood {self.log_likelihood:.3f}, AIC {self.aic:.3f}, "
            f"BIC {self.bic:.3f}"
        ]
        if self.redundant:
            notes.append(f"Redundant, with no estimate: {', '.join(self.redundant)}")
        return notes

    def __repr__(self) -> str:
        cells = self._cells()
        layouts = [
            f"{'<' if column[0] in LABELS else '>'}{max(map(len, column))}"
            for column in zip(*cells, strict=True)
        ]
        lines = ["  ".join(map(format, row, layouts)) for row in cells]
        return "\n".join([self._heading, *lines, *self._notes()])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            sides = ("left" if name in LABELS else "right" for name in self.table)
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
                    for side, cell in zip(sides, cells, strict=True)
                )
            )

        header, *body = self._cells()
        return (
            f"<table><caption>{escape(self._heading)}</caption>"
            f"<thead>{row('th', header)}</thead>"
            f"<tbody>{''.join(row('td', cells) for cells in body)}</tbody></table>"
            + "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        )


def _cell(column: str, value: Any) -> str:
    if column in LABELS:
        return " ".join(str(value).splitlines())
    if np.isnan(value):
        return "NaN"
    if column == "p_value":
        return "<1e-300" if value < 1e-300 else f"{value:#.3g}"
    if column == "odds_ratio" and not 1e-300 < value < 1e300:  # beyond a float
        return "<1e-300" if value < 1 else ">1e+300"
    return f"{value:.2f}" if column == "z" else f"{value:#.4g}".removesuffix(".")
