"""SIMD for Numba: eight pixels side by side, with the arithmetic of one.

`Real` and `Complex` are values held in registers, and pointers to them index like flat arrays. All of it is
generic LLVM, which each CPU lowers to its own vector instructions. Nothing is reordered, so a pixel's result
does not depend on its neighbours.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
NO_DENORMALS = 0x9FC0
"""The `float_mode` that takes denormals for zero. Some CPUs are 100 times slower on them."""

intrinsic: Any = extending.intrinsic


class _LaneType(types.Type):
    pass


Real, Complex, Mask = _LaneType("RealLanes"), _LaneType("ComplexLanes"), _LaneType("MaskLanes")
Reals, Complexes = types.CPointer(Real), types.CPointer(Complex)
Floats, Ints = types.CPointer(types.float32), types.CPointer(types.int32)

_F32, _I32 = ir.FloatType(), ir.IntType(32)
_REAL, _INTS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)
_LLVM = {Real: _REAL, Complex: ir.ArrayType(_REAL, 2), Mask: ir.VectorType(ir.IntType(1), LANES)}


@register_model(_LaneType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LaneType) -> None:
        super().__init__(manager, kind, _LLVM[kind])


def allocate(count: int) -> np.ndarray:
    """Zeroed room for `count` Reals, aligned to a cache line."""
    raw = np.zeros(count * LANES + 16, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + count * LANES]


def _shuffle(b: Any, left: Any, right: Any, order: Any) -> Any:
    return b.shuffle_vector(left, right, ir.Constant(ir.VectorType(_I32, len(order)), list(order)))


def _call(b: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_REAL, [_REAL] * len(values))
    return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}.v{LANES}f32"), values)


def _unpack(context: Any, b: Any, value: Any, kind: Any) -> Any:
    """A Complex as a pair of vectors, and a number as a vector of copies."""
    if kind == Complex:
        return b.extract_value(value, 0), b.extract_value(value, 1)
    if isinstance(kind, types.Number):
        first = b.insert_element(_REAL(ir.Undefined), context.cast(b, value, kind, types.float32), _I32(0))
        return _shuffle(b, first, first, [0] * LANES)
    return value


def _define(name: Any, result: Any, emit: Callable[..., Any]) -> Any:
    """Teach Numba an operation on lanes. A `result` of None is Complex if any argument is, and else Real."""

    def target(*_: Any) -> Any:
        raise TypeError(f"{name} runs only inside a kernel")

    function = target if isinstance(name, str) else name
    arity = emit.__code__.co_argcount - 1

    def infer(*kinds: Any) -> Any:
        if isinstance(name, str) or any(isinstance(kind, _LaneType) for kind in kinds):
            return result or (Complex if Complex in kinds else Real)
        return None

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        out = emit(b, *(_unpack(context, b, *pair) for pair in zip(values, signature.args, strict=True)))
        return cgutils.pack_array(b, out) if isinstance(out, tuple) else out

    typers = (lambda x: infer(x), lambda x, y: infer(x, y), lambda x, y, z: infer(x, y, z))
    type_callable(function)(lambda _: typers[arity - 1])
    if isinstance(name, str):
        lower_builtin(function, *[types.Any] * arity)(lower)
    else:
        lower_builtin(function, _LaneType, *[types.Any] * (arity - 1))(lower)
        if arity == 2:
            lower_builtin(function, types.Number, _LaneType)(lower)
    return function


def _partwise(emit: Callable[..., Any], *values: Any) -> Any:
    """Apply to the real parts and to the imaginary parts, where a Real argument serves for both."""
    if not any(isinstance(value, tuple) for value in values):
        return emit(*values)
    return tuple(emit(*(v[part] if isinstance(v, tuple) else v for v in values)) for part in (0, 1))


def _fma(b: Any, x: Any, y: Any, z: Any) -> Any:
    if isinstance(x, tuple) and isinstance(y, tuple):
        return _fma(b, (b.fneg(x[1]), x[0]), y[1], _fma(b, x, y[0], z))
    return _partwise(lambda *parts: _call(b, "fmuladd", *parts), x, y, z)


def _multiply(b: Any, x: Any, y: Any) -> Any:
    if isinstance(x, tuple) and isinstance(y, tuple):
        return _fma(b, (b.fneg(x[1]), x[0]), y[1], _partwise(b.fmul, x, y[0]))
    return _partwise(b.fmul, x, y)


def _bits(b: Any, mask: Any) -> Any:
    return b.bitcast(mask, ir.IntType(LANES))


# Sums take two values of one kind. A quotient's divisor is Real.
for _operators, _emit in (
    ((operator.add, operator.iadd), lambda b, x, y: _partwise(b.fadd, x, y)),
    ((operator.sub, operator.isub), lambda b, x, y: _partwise(b.fsub, x, y)),
    ((operator.mul, operator.imul), _multiply),
    ((operator.truediv,), lambda b, x, y: _partwise(b.fdiv, x, y)),
):
    for _operator in _operators:
        _define(_operator, None, _emit)
_define(operator.neg, None, lambda b, x: _partwise(b.fneg, x))
_define(operator.lt, Mask, lambda b, x, y: b.fcmp_ordered("<", x, y))
_define(operator.gt, Mask, lambda b, x, y: b.fcmp_ordered(">", x, y))
_define(operator.ge, Mask, lambda b, x, y: b.fcmp_ordered(">=", x, y))
_define(operator.and_, Mask, lambda b, x, y: b.and_(x, y))

fill = _define("fill", Real, lambda b, x: x)
pair = _define("pair", Complex, lambda b, x, y: (x, y))
real = _define("real", Real, lambda b, z: z[0])
imag = _define("imag", Real, lambda b, z: z[1])
conj = _define("conj", Complex, lambda b, z: (z[0], b.fneg(z[1])))
norm = _define("norm", Real, lambda b, z: _fma(b, z[0], z[0], b.fmul(z[1], z[1])))
fma = _define("fma", None, _fma)
sqrt = _define("sqrt", Real, lambda b, x: _call(b, "sqrt", x))
floor = _define("floor", Real, lambda b, x: _call(b, "floor", x))
greater = _define("greater", Real, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
lesser = _define("lesser", Real, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
where = _define("where", None, lambda b, mask, x, y: _partwise(b.select, mask, x, y))
some = _define("some", types.boolean, lambda b, m: b.icmp_unsigned("!=", _bits(b, m), ir.IntType(LANES)(0)))
every = _define("every", types.boolean, lambda b, m: b.icmp_unsigned("==", _bits(b, m), ir.IntType(LANES)(-1)))
bits = _define("bits", Real, lambda b, x: b.sitofp(b.bitcast(x, _INTS), _REAL))
from_bits = _define("from_bits", Real, lambda b, x: b.bitcast(b.fptosi(x, _INTS), _REAL))


def _view(kind: Any) -> Any:
    @intrinsic
    def view(_: Any, source: Any) -> Any:
        def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
            is_array = isinstance(source, types.Array)
            address = context.make_array(source)(context, b, values[0]).data if is_array else values[0]
            return b.bitcast(address, context.get_value_type(kind))

        return kind(source), lower

    return view


# Each sees a contiguous array, or another pointer, as a pointer. Reals and Complexes need `allocate`'s alignment.
as_reals, as_complexes, as_floats, as_ints = (_view(kind) for kind in (Reals, Complexes, Floats, Ints))


@intrinsic
def at(_: Any, pointer: Any, index: Any) -> Any:
    """The address of pointer[index]."""
    return pointer(pointer, types.intp), lambda context, b, signature, values: b.gep(values[0], [values[1]])


@intrinsic
def load(_: Any, floats: Any, index: Any) -> Any:
    """The Real that starts at floats[index], at any alignment."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return b.load(b.bitcast(b.gep(values[0], [values[1]]), _REAL.as_pointer()), align=4)

    return Real(floats, types.intp), lower


@intrinsic
def accumulate(_: Any, value: Any, floats: Any, index: Any) -> Any:
    """Add a Complex to the eight interleaved complex numbers that start at floats[index]."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        order = [lane + part for lane in range(LANES) for part in (0, LANES)]
        woven = _shuffle(b, b.extract_value(values[0], 0), b.extract_value(values[0], 1), order)
        place = b.bitcast(b.gep(values[1], [values[2]]), woven.type.as_pointer())
        b.store(b.fadd(b.load(place, align=4), woven), place, align=4)
        return context.get_dummy_value()

    return types.void(value, floats, types.intp), lower


@intrinsic
def split(_: Any, value: Any, wholes: Any) -> Any:
    """Store a non-negative Real's whole parts as eight ints, and return its fractions."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        whole = b.fptosi(values[0], _INTS)
        b.store(whole, b.bitcast(values[1], _INTS.as_pointer()))
        return b.fsub(values[0], b.sitofp(whole, _REAL))

    return Real(value, wholes), lower


@intrinsic
def neighbours(_: Any, trace: Any, indices: Any) -> Any:
    """trace[i] and trace[i + 1] of an interleaved complex trace, for eight indices i.

    A lane's two samples are one 128-bit load, and a transpose in registers sorts them. This is several times
    faster than gather instructions.
    """

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        i64 = ir.IntType(64)
        samples = b.bitcast(values[0], i64.as_pointer())
        quads = []
        for two in range(LANES // 2):  # loads are the bottleneck, so indices come two at a time
            both = b.load(b.gep(b.bitcast(values[1], i64.as_pointer()), [_I32(two)]))
            for index in (b.and_(both, i64(0xFFFFFFFF)), b.lshr(both, i64(32))):
                address = b.bitcast(b.gep(samples, [index]), ir.VectorType(_F32, 4).as_pointer())
                quads.append(b.load(address, align=4))
        rows = [_shuffle(b, quads[k], quads[k + 4], range(8)) for k in range(4)]
        out = []
        for half in (0, 2):
            order = [k + half for k in (0, 1, 8, 9, 4, 5, 12, 13)]
            left, right = _shuffle(b, rows[0], rows[1], order), _shuffle(b, rows[2], rows[3], order)
            parts = [_shuffle(b, left, right, [k + p for k in (0, 2, 8, 10, 4, 6, 12, 14)]) for p in (0, 1)]
            out.append(cgutils.pack_array(b, parts))
        return context.make_tuple(b, signature.return_type, out)

    return types.UniTuple(Complex, 2)(trace, indices), lower


def _twins(b: Any, floats: Any, indices: Any) -> list[Any]:
    """For eight indices i, the address of floats[i] and floats[i + 1] as one 64-bit number."""
    i64, places = ir.IntType(64), []
    for two in range(LANES // 2):
        both = b.load(b.gep(b.bitcast(indices, i64.as_pointer()), [_I32(two)]), align=4)
        places += [b.gep(floats, [index]) for index in (b.and_(both, i64(0xFFFFFFFF)), b.lshr(both, i64(32)))]
    return [b.bitcast(place, ir.VectorType(_F32, 2).as_pointer()) for place in places]


@intrinsic
def adjacent(_: Any, floats: Any, indices: Any) -> Any:
    """floats[i] and floats[i + 1] for eight indices i, as the two parts of a Complex."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        parts = [b.load(place, align=4) for place in _twins(b, *values)]
        while len(parts) > 2:
            parts = [
                _shuffle(b, parts[k], parts[k + 1], range(2 * parts[0].type.count)) for k in range(0, len(parts), 2)
            ]
        return cgutils.pack_array(b, [_shuffle(b, parts[0], parts[1], range(part, 2 * LANES, 2)) for part in (0, 1)])

    return Complex(floats, indices), lower


@intrinsic
def deposit(_: Any, value: Any, floats: Any, indices: Any) -> Any:
    """The adjoint of `adjacent`: add each lane's two parts to floats[i] and floats[i + 1], one lane after another."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        parts = b.extract_value(values[0], 0), b.extract_value(values[0], 1)
        for lane, place in enumerate(_twins(b, *values[1:])):
            b.store(b.fadd(b.load(place, align=4), _shuffle(b, *parts, [lane, lane + LANES])), place, align=4)
        return context.get_dummy_value()

    return types.void(value, floats, indices), lower


@intrinsic
def transpose(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    """Transpose a square of eight Reals, which lie a step apart, into another."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        def row(pointer: Any, step: Any, index: int) -> Any:
            return b.gep(pointer, [b.mul(step, step.type(index))])

        rows = [b.load(row(values[0], values[1], index)) for index in range(LANES)]
        for bit in (1, 2, 4):  # exchange this bit of the row's index with that of the lane's
            low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
            for index in (index for index in range(LANES) if not index & bit):
                two = rows[index], rows[index + bit]
                rows[index], rows[index + bit] = _shuffle(b, *two, low), _shuffle(b, *two, [lane + bit for lane in low])
        for index, value in enumerate(rows):
            b.store(value, row(values[2], values[3], index))
        return context.get_dummy_value()

    return types.void(Reals, types.intp, Reals, types.intp), lower


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start fetching a cache line. Any address is safe."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        address = b.bitcast(values[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        b.call(function, [address, _I32(0), _I32(3), _I32(1)])  # to read, into the nearest cache, as data
        return context.get_dummy_value()

    return types.void(pointer), lower


@intrinsic
def call(_: Any, address: Any, argument: Any) -> Any:
    """Call the `core.jit.callback` at an address."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(types.none), [values[1].type])
        b.call(b.inttoptr(values[0], kind.as_pointer()), [values[1]])
        return context.get_dummy_value()

    return types.void(types.intp, argument), lower


@intrinsic
def float_mode(_: Any, mode: Any) -> Any:
    """Set x86's floating-point control word for this thread, and return the old one. Other CPUs need nothing."""

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        old, new = cgutils.alloca_once_value(b, values[0]), cgutils.alloca_once_value(b, values[0])
        if platform.machine().lower() in ("x86_64", "amd64"):
            for name, word in (("stmxcsr", old), ("ldmxcsr", new)):
                kind = ir.FunctionType(ir.VoidType(), [word.type])
                b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.x86.sse.{name}"), [word])
        return b.load(old)

    return types.int32(types.int32), lower
