"""Products with a *tile*: a few consecutive rows, which stay in cache meanwhile.

Each of these compiles to its namesake for the kind of rows. Whatever has a value for
each row of a tile is laid out (outputs, rows).
"""

from typing import Any

from numba.extending import overload

from sklearn_gdlogreg._kernels import dense, sparse
from sklearn_gdlogreg._kernels.jit import ANY_ORDER, Function


def _by_kind(for_dense: Function, for_sparse: Function) -> Function:
    def function(*args: Any) -> Any:
        """Stand in for them in compiled code."""

    @overload(function, jit_options=ANY_ORDER, strict=False)
    def choose(*args: Any) -> Function:
        return for_dense if args[0].instance_class is dense.Dense else for_sparse

    return function


make_room = _by_kind(dense.make_room, sparse.make_room)
read = _by_kind(dense.read, sparse.read)
forward = _by_kind(dense.forward, sparse.forward)
backward = _by_kind(dense.backward, sparse.backward)
add_powers = _by_kind(dense.add_powers, sparse.add_powers)
