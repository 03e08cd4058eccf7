# mypy: disable-error-code="no-untyped-call, untyped-decorator"
"""Hand kernels to Numba, and teach it the functions of `lanes.py` as LLVM's vector instructions."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import caching, cgutils, event, types
from numba.core.runtime.nrt import rtsys
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from placekind.kernels import helpers, lanes
from placekind.kernels.lanes import LANES
from placekind.progress import log

# Fast arithmetic, but for the assumption that no number is infinite or NaN.
FAST = ("reassoc", "contract", "arcp", "nsz")
OPTIONS = {"fastmath": set(FAST), "error_model": "numpy"}
NOTICE = "Compiling for this processor, which takes some seconds. Later runs skip it."
INT = ir.IntType(32)
LN2, LEAST_EXPONENT = math.log(2), -80.0
MANTISSA_BITS, ROOT_OF_HALF_BITS = 23, 0x3F3504F3  # Of a 32-bit float.


def machine_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function when it is first called, once for each installation."""
    kernel: Any = numba.njit(nogil=True, **OPTIONS)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # Nowhere to write, as in a read-only container.
        kernel._cache = _Cache(function)
    return kernel  # type: ignore[no-any-return]


class _Cache(caching.FunctionCache):
    """Numba's cache, less the fifth of a second that it takes to get ready to compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)


class _BeforeCompiling(event.Listener):
    """Numba sends no event for a kernel that its cache has."""

    is_explained = False

    def on_start(self, started: Any) -> None:
        while helpers:
            # Counting references to arrays would stall a hot loop, so helpers do without.
            register_jitable(forceinline=True, _nrt=False, **OPTIONS)(helpers.pop())
        if not self.is_explained and started.data["dispatcher"].__module__.startswith("placekind."):
            self.is_explained = True
            log.getChild("compiler").info(NOTICE)  # A step that is `Quiet` does not hide a child's.

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _BeforeCompiling())


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


FLOATS = Lanes(types.float32)


def _define(function: Any, typer: Callable[..., Any], generate: Any, *kinds: Any) -> None:
    """`typer` gives the result's type from the arguments', and `generate` emits its code."""
    type_callable(function)(lambda _: typer)
    lower_builtin(function, *kinds or [types.VarArg(types.Any)])(generate)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **flags)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Repeat a number in every lane, or convert other lanes."""
    vector = context.get_value_type(Lanes(dtype))
    if not isinstance(kind, Lanes):
        value = builder.insert_element(
            vector(None), context.cast(builder, value, kind, dtype), INT(0)
        )
        return builder.shuffle_vector(value, value, ir.VectorType(INT, LANES)(None))
    if kind.dtype == dtype:
        return value
    if isinstance(kind.dtype, types.Float):
        return builder.fptrunc(value, vector)
    if kind.dtype == types.boolean:
        return builder.select(value, vector([1] * LANES), vector(None))
    return (builder.sitofp if kind.dtype.signed else builder.uitofp)(value, vector)


def _address(context: Any, builder: Any, kinds: Any, arguments: Any, length: int = LANES) -> Any:
    """Point to the lanes of an array at a row and a column, which the arguments start with."""
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    given = zip(arguments[1:3], kinds[1:3], strict=True)
    index = [*(context.cast(builder, *pair, types.intp) for pair in given), cgutils.intp_t(0)][:2]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    vector = ir.VectorType(context.get_data_type(kinds[0].dtype), length)
    return builder.bitcast(pointer, vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    stored = builder.load(_address(context, builder, signature.args, arguments), align=1)
    kind = Lanes(signature.args[0].dtype)
    return _as_lanes(context, builder, stored, kind, signature.return_type.dtype)


def _load_nibbles(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pairs = builder.load(_address(context, builder, signature.args, arguments, LANES // 2), align=1)
    low, high = builder.and_(pairs, pairs.type(15)), builder.lshr(pairs, pairs.type(4))
    both = builder.shuffle_vector(low, high, ir.VectorType(INT, LANES)([*range(LANES)]))
    return _as_lanes(context, builder, both, Lanes(types.uint8), types.float32)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kinds = signature.args
    value = _as_lanes(context, builder, arguments[3], kinds[3], kinds[0].dtype)
    builder.store(value, _address(context, builder, kinds, arguments), align=1)
    return context.get_dummy_value()


def _until(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Load or store. Some processors mask lanes slowly, so that is left to a row's last ones."""
    kinds, is_load = signature.args, signature.return_type != types.void
    first, stop = (context.cast(builder, arguments[n], kinds[n], types.intp) for n in (2, 3))
    count = builder.trunc(builder.sub(stop, first), INT)
    address = _address(context, builder, kinds, arguments)
    value = _as_lanes(context, builder, arguments[4], kinds[4], types.float32)
    result, name = cgutils.alloca_once(builder, value.type), f"v{LANES}f32.p0"
    with builder.if_else(builder.icmp_signed(">=", count, INT(LANES))) as (whole, partly):
        with whole:
            if is_load:
                builder.store(builder.load(address, align=1), result)
            else:
                builder.store(value, address, align=1)
        with partly:
            counts = _as_lanes(context, builder, count, types.int32, types.int32)
            place = address, INT(1), builder.icmp_signed("<", counts.type([*range(LANES)]), counts)
            if is_load:
                loaded = _call(builder, f"llvm.masked.load.{name}", value.type, *place, value)
                builder.store(loaded, result)
            else:
                _call(builder, f"llvm.masked.store.{name}", ir.VoidType(), value, *place)
    return builder.load(result) if is_load else context.get_dummy_value()


def _products(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """LLVM knows a sum of neighbouring products, for which processors have one instruction."""
    kinds, (inputs, row, weights, block) = signature.args, arguments
    inputs = context.make_array(kinds[0])(context, builder, inputs)
    weights = context.make_array(kinds[2])(context, builder, weights)
    count, sums = builder.extract_value(weights.shape, 1), ir.VectorType(INT, LANES)
    narrow, wide = (ir.VectorType(ir.IntType(size), 2 * LANES) for size in (16, 32))
    pairs = builder.gep(builder.bitcast(inputs.data, INT.as_pointer()), [builder.mul(row, count)])
    lines = builder.gep(
        builder.bitcast(weights.data, narrow.as_pointer()), [builder.mul(block, count)]
    )
    totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(2)]
    with cgutils.for_range(builder, count) as loop:
        line = builder.sext(builder.load(builder.gep(lines, [loop.index]), align=2), wide)
        for total, at in zip(totals, (loop.index, builder.add(loop.index, count)), strict=True):
            pair = builder.load(builder.gep(pairs, [at]), align=2)
            pair = _as_lanes(context, builder, pair, types.int32, types.int32)
            each = builder.mul(builder.sext(builder.bitcast(pair, narrow), wide), line)
            even, odd = (
                builder.shuffle_vector(each, each, sums([*range(n, 2 * LANES, 2)])) for n in (0, 1)
            )
            builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
    floats = context.get_value_type(FLOATS)
    both = [builder.sitofp(builder.load(total), floats) for total in totals]
    return context.make_tuple(builder, signature.return_type, both)


def _at_once(context: Any, _: Any, __: Any, ___: Any) -> Any:
    *_, features = context.codegen().magic_tuple()
    return cgutils.intp_t(2 if "+avx512bw" in features else 1)


def _filled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _as_lanes(context, builder, arguments[0], signature.args[0], types.float32)


def _where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    other = _as_lanes(context, builder, arguments[2], signature.args[2], types.float32)
    return builder.select(*arguments[:2], other)


def _series(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Evaluate a polynomial, whose constant term comes first."""
    result = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = builder.fadd(builder.fmul(result, x, flags=FAST), x.type(coefficient), flags=FAST)
    return result


def _exp(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    """LLVM would call the C library for each lane. Here e^x is 2^n times a short series."""
    x, ints = arguments[0], ir.VectorType(INT, LANES)
    is_nothing = builder.fcmp_ordered("<", x, x.type(LEAST_EXPONENT))
    twos = builder.fptosi(_series(builder, x, [-0.5, 1 / LN2]), ints)
    left = builder.fadd(x, _series(builder, builder.sitofp(twos, x.type), [0.0, -LN2]))
    series = _series(builder, left, [1 / math.factorial(n) for n in range(6)])
    bits = builder.add(builder.bitcast(series, ints), builder.shl(twos, ints(MANTISSA_BITS)))
    return builder.select(is_nothing, x.type(0.0), builder.bitcast(bits, x.type))


def _log(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    """Take the power of 2 off that leaves a number near 1, whose logarithm is a short series."""
    floats, ints = arguments[0].type, ir.VectorType(INT, LANES)
    bits = builder.bitcast(arguments[0], ints)
    twos = builder.ashr(builder.sub(bits, ints(ROOT_OF_HALF_BITS)), ints(MANTISSA_BITS))
    left = builder.bitcast(builder.sub(bits, builder.shl(twos, ints(MANTISSA_BITS))), floats)
    ratio = builder.fdiv(builder.fsub(left, floats(1.0)), builder.fadd(left, floats(1.0)))
    series = _series(builder, builder.fmul(ratio, ratio), [2.0, 2 / 3, 2 / 5])
    powers = _series(builder, builder.sitofp(twos, floats), [0.0, LN2])
    return builder.fadd(builder.fmul(ratio, series), powers)


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
    to_read, to_keep, is_data = INT(0), INT(3), INT(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, to_keep, is_data)
    return context.get_dummy_value()


def _bits(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], ir.IntType(LANES))


def _count_bits(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


def _reduce(name: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    result, size = context.get_value_type(signature.return_type), signature.return_type.bitwidth
    start = [result(0)] if name == "fadd" else []
    name = f"llvm.vector.reduce.{name}.v{LANES}f{size}"
    return _call(builder, name, result, *start, *arguments, fastmath=(*FAST, "nnan"))


def _define_pairwise(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Define a function of lanes and either other lanes or a number, in any order."""

    def dtype_of(*kinds: Any) -> Any:
        return next((kind.dtype for kind in kinds if isinstance(kind, Lanes)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs, dtype = zip(arguments, signature.args, strict=True), dtype_of(*signature.args)
        return emit(builder, *(_as_lanes(context, builder, *pair, dtype) for pair in pairs))

    def typer(left: Any, right: Any) -> Any:
        dtype = dtype_of(left, right)
        return dtype and Lanes(result or dtype)

    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        _define(function, typer, generate, *kinds)


def _loaded(array: Any, row: Any, first: Any) -> Lanes:
    return Lanes(array.dtype if isinstance(array.dtype, types.Float) else types.float32)


_define(lanes.load, _loaded, _load)
_define(lanes.load_nibbles, lambda array, row: FLOATS, _load_nibbles)
_define(lanes.store, lambda array, row, first, value: types.void, _store)
_define(lanes.load_until, lambda array, row, first, stop, spare: FLOATS, _until)
_define(lanes.store_until, lambda array, row, first, stop, value: types.void, _until)
_define(lanes.products, lambda inputs, row, weights, block: types.UniTuple(FLOATS, 2), _products)
_define(lanes.at_once, lambda: types.intp, _at_once)
_define(lanes.filled, lambda value: FLOATS, _filled)
_define(lanes.where, lambda comparison, value, other: FLOATS, _where)
_define(lanes.exp, lambda value: FLOATS, _exp)
_define(lanes.log, lambda value: FLOATS, _log)
_define(lanes.prefetch, lambda array, offset: types.void, _prefetch)
_define(lanes.bits, lambda comparison: types.uint64, _bits)
_define(lanes.count_bits, lambda word: types.int64, _count_bits)
_define(lanes.total, lambda value: value.dtype, partial(_reduce, "fadd"))
_define(lanes.greatest, lambda value: value.dtype, partial(_reduce, "fmax"))
_define(lanes.least, lambda value: value.dtype, partial(_reduce, "fmin"))
_define_pairwise(operator.add, lambda ir, a, b: ir.fadd(a, b, flags=FAST))
_define_pairwise(operator.sub, lambda ir, a, b: ir.fsub(a, b, flags=FAST))
_define_pairwise(operator.mul, lambda ir, a, b: ir.fmul(a, b, flags=FAST))
_define_pairwise(operator.lt, lambda ir, a, b: ir.fcmp_ordered("<", a, b), types.boolean)
_define_pairwise(operator.gt, lambda ir, a, b: ir.fcmp_ordered(">", a, b), types.boolean)
_define_pairwise(lanes.maximum, lambda ir, a, b: ir.select(ir.fcmp_ordered(">", a, b), a, b))
