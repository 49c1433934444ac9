"""Machine instructions that Numba has no Python for."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """Read a float as an integer of its size."""
    return numba.types.Integer.from_bitwidth(value.bitwidth)(value), _bitcast


@intrinsic
def from_bits(_: Any, bits: Any) -> Any:
    """Read an integer as a float of its size."""
    return getattr(numba, f"float{bits.bitwidth}")(bits), _bitcast


def _bitcast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@intrinsic
def memory_at(_: Any, address: Any, like: Any) -> Any:
    """Return a pointer to numbers of an array's type."""
    pointer = numba.types.CPointer(like.dtype)

    def cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address, like), cast


@intrinsic
def fortran(_: Any, routine: Any, arguments: Any) -> Any:
    """Call the routine at an address with arrays, `uintp` addresses and values.

    `np.dot` would copy rows that are not in one piece, as in Fortran order.
    """

    def call(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointer(kind: Any, value: Any) -> Any:
            if isinstance(kind, numba.types.Array):
                return context.make_array(kind)(context, builder, value).data
            if kind == numba.uintp:
                return builder.inttoptr(value, cgutils.voidptr_t)
            return cgutils.alloca_once_value(builder, value)

        given = cgutils.unpack_tuple(builder, values[1])
        pointers = list(map(pointer, arguments, given))
        kind = ir.FunctionType(ir.VoidType(), [p.type for p in pointers])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), pointers)

    return numba.void(routine, arguments), call


@intrinsic
def add_vectors(_: Any, out: Any, scale: Any, source: Any, rows: Any, soon: Any) -> Any:
    """Add `scale·source[j]` to `out[i]` by fours, and prefetch `soon[k]` meanwhile.

    `rows` is (i, j, k), and the arrays are alike. Return how many entries were added.
    The compiler's own loop spends longer on getting ready than a short row takes.
    """

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, factor, second, numbers, third = values
        starts, places = [], cgutils.unpack_tuple(builder, numbers)
        for value, row in zip((first, second, third), places, strict=True):
            array = context.make_array(out)(context, builder, value)
            width = builder.extract_value(array.shape, 1)
            starts.append(builder.gep(array.data, [builder.mul(row, width)]))
        end = builder.and_(width, width.type(-4))
        with cgutils.for_range_slice(builder, end.type(0), end, end.type(4)) as (at, _):
            to, x, ahead = (builder.gep(start, [at]) for start in starts)
            _prefetch(builder, ahead)
            _add_four(builder, to, factor, x, align=out.dtype.bitwidth // 8)
            body = builder.block
        _keep_rolled(builder.module, body.terminator)
        return end

    row_numbers = numba.types.UniTuple(numba.intp, 3)
    signature = numba.intp(out, out.dtype, out, row_numbers, out)
    return (signature, call) if out == source == soon else None


def _add_four(builder: Any, to: Any, factor: Any, x: Any, align: int) -> None:
    vector = ir.VectorType(factor.type, 4)
    factors = vector(ir.Undefined)
    for lane in range(4):
        factors = builder.insert_element(factors, factor, cgutils.int32_t(lane))
    to, x = (builder.bitcast(pointer, vector.as_pointer()) for pointer in (to, x))
    product = builder.fmul(factors, builder.load(x, align=align), flags=["contract"])
    total = builder.fadd(builder.load(to, align=align), product, flags=["contract"])
    builder.store(total, to, align)


def _prefetch(builder: Any, pointer: Any) -> None:
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, to keep, data
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in (pointer, *flags)])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
    builder.call(function, [pointer, *flags])


def _keep_rolled(module: Any, branch: Any) -> None:
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([str(len(module.metadata)), hint])
    loop.operands = loop, hint  # LLVM knows a loop's own node by its naming itself
    branch.set_metadata("llvm.loop", loop)
