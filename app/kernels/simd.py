"""Explicit vectors for numba, as plain LLVM vector IR, which LLVM lowers to whatever the processor has.

A vector has any number of lanes, fixed at compile time. Operators, `min`, `max` and `abs` work lane by lane, and a
scalar operand is broadcast. A comparison gives a bit mask, lane 0 lowest. Offsets count elements from an array's first
one, whatever its shape, and nothing is bounds-checked. No operation is reassociated, so a kernel gives the same bits
wherever it is inlined.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Vec = Any  # a vector value, which exists only inside kernels

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, pointee: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT(0))
    return _pick(builder, single, [0] * lanes)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}{'f' if _is_float(vector) else 'i'}{vector.dtype.bitwidth}"


def _is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


@_intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(
            _pointer(context, builder, array, args[0], args[1], context.get_value_type(vector)), align=1
        )

    return vector(array, types.intp, lanes), emit


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    if vector.dtype != array.dtype:
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1], args[2].type), align=1)

    return types.void(array, types.intp, vector), emit


@_intrinsic
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(scalar), lanes.literal_value)
    return vector(vector.dtype, lanes), lambda _, builder, __, args: _broadcast(builder, args[0], vector.lanes)


@_intrinsic
def floats(_: Any, vector: Any) -> Any:
    """Integer lanes as float32."""
    result = Vector(types.float32, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return (builder.sitofp if vector.dtype.signed else builder.uitofp)(args[0], context.get_value_type(result))

    return result(vector), emit


@_intrinsic
def interleave(_: Any, a: Any, b: Any) -> Any:
    """a[0], b[0], a[1], b[1] and so on."""
    order = [lane + side for lane in range(a.lanes) for side in (0, a.lanes)]
    mask = ir.Constant(ir.VectorType(_INT, len(order)), order)
    return Vector(a.dtype, 2 * a.lanes)(a, a), lambda _, builder, __, args: builder.shuffle_vector(*args, mask)


@_intrinsic
def short_keys(_: Any, vector: Any) -> Any:
    """The top 16 bits of each float32, as int16 that order as the floats do. Twice as many fit in a register."""
    keys = Vector(types.int16, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        short = ir.IntType(16)
        halves = builder.bitcast(args[0], ir.VectorType(short, 2 * vector.lanes))
        top = _pick(builder, halves, range(1, 2 * vector.lanes, 2))
        sign, magnitude = (_broadcast(builder, short(value), vector.lanes) for value in (15, 0x7FFF))
        return builder.xor(top, builder.and_(builder.ashr(top, sign), magnitude))

    return keys(Vector(types.float32, vector.lanes)), emit


@_intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    return a(a, b, c), lambda _, builder, __, args: _call(builder, f"llvm.fmuladd.{_suffix(a)}", args[0].type, *args)


def _compare(builder: Any, vector: Vector, relation: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(vector) else builder.icmp_signed)(relation, a, b)


_Emit = Callable[[Any, Vector, Any, Any], Any]


def _arithmetic(on_floats: str, on_integers: str) -> _Emit:
    return lambda builder, vector, a, b: getattr(builder, on_floats if _is_float(vector) else on_integers)(a, b)


def _select(relation: str) -> _Emit:
    return lambda builder, vector, a, b: builder.select(_compare(builder, vector, relation, a, b), a, b)


def _mask(relation: str) -> _Emit:
    return lambda builder, vector, a, b: builder.zext(
        builder.bitcast(_compare(builder, vector, relation, a, b), ir.IntType(vector.lanes)), _LONG
    )


def _define(functions: tuple[Any, ...], emit: _Emit, result: Any = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        vector, other = (a, b) if isinstance(a, Vector) else (b, a)
        if isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number)):
            return result or vector
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        a, b = (
            arg if kind == vector else _broadcast(builder, context.cast(builder, arg, kind, vector.dtype), vector.lanes)
            for kind, arg in zip(signature.args, args, strict=True)
        )
        return emit(builder, vector, a, b)

    for function in functions:
        extending.type_callable(function)(lambda _: typer)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            extending.lower_builtin(function, *operands)(lower)


_ADD = _arithmetic("fadd", "add")
_define((operator.add, operator.iadd), _ADD)
_define((operator.sub, operator.isub), _arithmetic("fsub", "sub"))
_define((operator.mul,), _arithmetic("fmul", "mul"))
_define((operator.truediv,), _arithmetic("fdiv", "sdiv"))
_define((min,), _select("<"))
_define((max,), _select(">"))
_define((operator.lt,), _mask("<"), types.int64)
_define((operator.le,), _mask("<="), types.int64)
_define((operator.gt,), _mask(">"), types.int64)

extending.type_callable(abs)(lambda _: lambda vector: vector if isinstance(vector, Vector) else None)
extending.lower_builtin(abs, Vector)(
    lambda _, builder, signature, args: _call(builder, f"llvm.fabs.{_suffix(signature.args[0])}", args[0].type, *args)
)


def _reduction(combine: _Emit) -> Callable[..., Any]:
    def reduce(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            value, half = args[0], vector.lanes // 2
            while half:
                low, high = _pick(builder, value, range(half)), _pick(builder, value, range(half, 2 * half))
                value, half = combine(builder, vector, low, high), half // 2
            return builder.extract_element(value, _INT(0))

        return vector.dtype(vector), emit

    return _intrinsic(reduce)


total = _reduction(_ADD)
smallest = _reduction(_select("<"))
largest = _reduction(_select(">"))


@_intrinsic
def dot4(_: Any, sums: Any, unsigned: Any, signed: Any, offset: Any) -> Any:
    """Add to each of 16 int32 lanes the dot product of its four `unsigned` bytes with `signed[offset : offset + 4]`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = builder.load(_pointer(context, builder, signed, args[2], args[3], _INT), align=1)
        quads = builder.bitcast(_broadcast(builder, word, 16), args[1].type)
        if "+avx512vnni" in context.codegen().magic_tuple()[2]:
            return _call(builder, "llvm.x86.avx512.vpdpbusd.512", args[0].type, args[0], args[1], quads)
        wide = ir.VectorType(_INT, 64)
        products = builder.mul(builder.zext(args[1], wide), builder.sext(quads, wide))
        # Adjacent pairs first: that is the shape which LLVM turns into a multiply-add of 16-bit words.
        for count in (64, 32):
            even, odd = _pick(builder, products, range(0, count, 2)), _pick(builder, products, range(1, count, 2))
            products = builder.add(even, odd)
        return builder.add(args[0], products)

    return sums(Vector(types.int32, 16), Vector(types.uint8, 64), signed, types.intp), emit


@_intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@_intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        line = _pointer(context, builder, array, args[0], args[1], _BYTE)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp), emit


@_intrinsic
def array_at(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    """The array that lies at an address. `numba.carray` needs reference counting, which kernels go without."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        step = _LONG(kind.dtype.bitwidth // 8)
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(array, data=data, shape=[args[1]], strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.intp, dtype), emit
