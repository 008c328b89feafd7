"""Short rows of numbers as single values in Numba kernels, so that operations on them are SIMD.

Numba leaves a loop over a dozen channels scalar, which makes a wave several times slower. Here,
`as_rows` puts a row's width into its array's type, and `load` and `store` move whole rows. Rows
take arithmetic, `>`, `abs`, and NumPy's `where`, `floor`, `rint`, `sum` and `any`, with each other
or with a number. They hold float32, or int32 that wraps.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# An intrinsic is called without its first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic
# A row, inside a kernel.
type Row = Any
# 32-bit numbers in a cache line, and in the widest registers.
LANES = 16
_INT = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.int32: _INT, types.boolean: ir.IntType(1)}


def whole_rows(width: int) -> int:
    return math.ceil(width / LANES) * LANES


def zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Make an array that begins on a cache line, so that no row straddles two."""
    buffer = np.zeros(math.prod(shape) + 64, dtype)
    skipped = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[skipped : skipped + math.prod(shape)].reshape(shape)


def padded(array: np.ndarray, width: int, dtype: Any = np.float32) -> np.ndarray:
    """Copy an array, and fill up its last axis with zeros."""
    copy = zeros((*array.shape[:-1], width), dtype)
    copy[..., : array.shape[-1]] = array
    return copy


def as_rows(array: np.ndarray, width: int | None = None) -> np.ndarray:
    """View a contiguous array as rows of its last axis, or of `width` numbers."""
    return array.reshape(-1).view([("lanes", array.dtype, (width or array.shape[-1],))])


class _RowType(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element = element
        self.width = width
        self.llvm = ir.VectorType(_ELEMENTS[element], width)
        super().__init__(f"Row({element}, {width})")


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _RowType) -> None:
        super().__init__(manager, kind, kind.llvm)


def _address(context: Any, builder: Any, rows: Any, values: Any, vector: Any) -> Any:
    data = context.make_array(rows)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


@intrinsic
def load(_: Any, rows: Any, index: Any) -> Any:
    """Read one row. Narrower integers are widened."""
    lanes = rows.dtype.typeof("lanes")
    row = _RowType(types.float32 if lanes.dtype == types.float32 else types.int32, lanes.nitems)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(lanes.dtype), row.width)
        stored = builder.load(_address(context, builder, rows, values, vector), align=1)
        return stored if vector == row.llvm else builder.sext(stored, row.llvm)

    return row(rows, types.int64), build


@intrinsic
def store(_: Any, rows: Any, index: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, rows, values, row.llvm), align=1)

    return types.void(rows, types.int64, row), build


@intrinsic
def lane(_: Any, row: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return row.element(row, types.int64), build


@intrinsic
def bits(_: Any, truths: Any) -> Any:
    """Give the number whose bit i is lane i."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(truths.width)), ir.IntType(64))

    return types.int64(truths), build


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    zero_is_undefined = ir.IntType(1)(1)
    return number(number), lambda _, builder, __, x: builder.cttz(x[0], zero_is_undefined)


@intrinsic
def as_integers(_: Any, row: Any) -> Any:
    result = _RowType(types.int32, row.width)
    return result(row), lambda _, builder, __, values: builder.fptosi(values[0], result.llvm)


def _define(
    function: Callable[..., Any],
    on_floats: Callable[..., Any],
    on_integers: Any = None,
    result: Callable[[_RowType], Any] = lambda row: row,
) -> None:
    """Let `function` take rows. `on_floats` and `on_integers` emit its instructions."""

    @intrinsic
    def operation(_: Any, operands: Any) -> Any:
        rows = [kind for kind in operands if isinstance(kind, _RowType)]
        numbers = (kind.element for kind in rows if kind.element != types.boolean)
        row = _RowType(next(numbers, types.float32), rows[0].width)

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            for k, kind in enumerate(operands):
                if not isinstance(kind, _RowType):
                    number = context.cast(builder, given[k], kind, row.element)
                    first = builder.insert_element(row.llvm(ir.Undefined), number, _INT(0))
                    everywhere = ir.VectorType(_INT, row.width)(None)
                    given[k] = builder.shuffle_vector(first, first, everywhere)
            return (on_floats if row.element == types.float32 else on_integers)(builder, *given)

        return result(row)(operands), build

    def on_rows(*operands: Any) -> bool:
        return any(isinstance(kind, _RowType) for kind in operands)

    # Numba's operators cannot take *operands.
    forms: list[Callable[..., Any]] = [
        lambda a: (lambda a: operation((a,))) if on_rows(a) else None,
        lambda a, b: (lambda a, b: operation((a, b))) if on_rows(a, b) else None,
        lambda a, b, c: (lambda a, b, c: operation((a, b, c))) if on_rows(a, b, c) else None,
    ]
    overload(function)(forms[on_floats.__code__.co_argcount - 2])


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    vector = values[-1].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, values, **options)


def _float_sum(builder: Any, row: Any) -> Any:
    number = row.type.element
    return _call(builder, "vector.reduce.fadd", number, number(0), row, fastmath=["reassoc"])


def _any(builder: Any, truths: Any) -> Any:
    bits = builder.bitcast(truths, ir.IntType(truths.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _where(builder: Any, truths: Any, chosen: Any, other: Any) -> Any:
    return builder.select(truths, chosen, other)


def _integer_size(builder: Any, row: Any) -> Any:
    zero = row.type(None)
    return builder.select(builder.icmp_signed("<", row, zero), builder.sub(zero, row), row)


_define(operator.add, lambda b, x, y: b.fadd(x, y), lambda b, x, y: b.add(x, y))
_define(operator.sub, lambda b, x, y: b.fsub(x, y))
_define(operator.mul, lambda b, x, y: b.fmul(x, y), lambda b, x, y: b.mul(x, y))
_define(operator.truediv, lambda b, x, y: b.fdiv(x, y))
_define(operator.rshift, lambda b, x, y: None, lambda b, x, y: b.ashr(x, y))
_define(
    operator.gt,
    lambda b, x, y: b.fcmp_ordered(">", x, y),
    lambda b, x, y: b.icmp_signed(">", x, y),
    result=lambda row: _RowType(types.boolean, row.width),
)
_define(abs, lambda b, x: _call(b, "fabs", x.type, x), _integer_size)
_define(np.rint, lambda b, x: _call(b, "rint", x.type, x))
_define(np.floor, lambda b, x: _call(b, "floor", x.type, x))
_define(np.where, _where, _where)
_define(
    np.sum,
    _float_sum,
    lambda b, x: _call(b, "vector.reduce.add", _INT, x),
    result=lambda row: row.element,
)
_define(np.any, _any, result=lambda row: types.boolean)
