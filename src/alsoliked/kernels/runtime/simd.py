"""Machine operations that Numba has no words for: vectors, unchecked loads, prefetching and locks.

LLVM lowers each to what the CPU has (AVX-512, AVX2, SSE or NEON). Offsets count elements from the start
of a C-ordered array, whatever its shape. Each function's body below only tells LLVM what to emit.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
"""float32 values in a vector. Rows are padded to a multiple of 16, which suits either."""

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("Float32Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))

WORDS = 64
"""int16 values in a vector of words, which takes several registers."""

_WORDS = ir.VectorType(ir.IntType(16), WORDS)


class _WordsType(types.Type):  # type: ignore[misc]
    pass


_words = _WordsType("Int16Vector")
register_model(_WordsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


class _Emitter:
    """The arguments of one call, and the builder to emit its instructions with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, signature.args, values

    def argument(self, position: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], kind)

    def address(self, pointee: Any = None, stride: int = 1) -> Any:
        """Of the element that the first two arguments, an array and an offset, name."""
        data = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0]).data
        offset = self.builder.mul(self.argument(1, types.int64), ir.IntType(64)(stride))
        address = self.builder.gep(data, [offset], inbounds=True)
        return address if pointee is None else self.builder.bitcast(address, pointee.as_pointer())

    def call(self, name: str, returns: Any, *values: Any, **options: Any) -> Any:
        signature = ir.FunctionType(returns, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, values, **options)

    def vector(self, lanes: list[Any]) -> Any:
        vector = ir.VectorType(lanes[0].type, len(lanes))(None)
        for position, lane in enumerate(lanes):
            vector = self.builder.insert_element(vector, lane, _INT(position))
        return vector

    def shuffle(self, a: Any, b: Any, lanes: Iterable[int]) -> Any:
        """A vector of these lanes, where b's are numbered after a's."""
        chosen = [_INT(lane) for lane in lanes]
        return self.builder.shuffle_vector(a, b, ir.VectorType(_INT, len(chosen))(chosen))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.call(f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}", a.type, a, b, c)


def _emits(signature: Any, emit: Callable[[_Emitter], Any]) -> Any:
    def generate(context: Any, *call: Any) -> Any:
        result = emit(_Emitter(context, *call))
        return context.get_dummy_value() if signature.return_type == types.none else result

    return signature, generate


# The decorator drops each function's first parameter, Numba's typing context.
_operation: Callable[[Any], Callable[..., Any]] = intrinsic


@_operation
def at(_: Any, array: Any, offset: Any) -> Any:
    """`array[offset]` without the test for a negative index."""
    return _emits(array.dtype(array, offset), lambda e: e.builder.load(e.address()))


@_operation
def load(_: Any, array: Any, offset: Any) -> Any:
    return _emits(_vector(array, offset), lambda e: e.builder.load(e.address(_VECTOR), align=4))


@_operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    signature = types.none(array, offset, vector)
    return _emits(signature, lambda e: e.builder.store(e.values[2], e.address(_VECTOR), align=4))


@_operation
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _emits(_vector(value), lambda e: e.vector([e.argument(0, types.float32)] * LANES))


@_operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, lane by lane."""
    return _emits(_vector(a, b, c), lambda e: e.fma(*e.values))


@_operation
def times(_: Any, a: Any, b: Any) -> Any:
    return _emits(_vector(a, b), lambda e: e.builder.fmul(*e.values))


@_operation
def plus(_: Any, a: Any, b: Any) -> Any:
    return _emits(_vector(a, b), lambda e: e.builder.fadd(*e.values))


@_operation
def total(_: Any, vector: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        name, start = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(-0.0)
        return e.call(name, ir.FloatType(), start, e.values[0], fastmath=("reassoc",))

    return _emits(types.float32(vector), emit)


@_operation
def totals(_: Any, vectors: Any) -> Any:
    """The `total` of each of a tuple of eight vectors, as the first eight lanes of one. Any others are 0."""

    def emit(e: _Emitter) -> Any:
        def folded(x: Any, y: Any, lanes: list[int], distance: int) -> Any:
            return e.builder.fadd(
                e.shuffle(x, y, lanes), e.shuffle(x, y, [lane + distance for lane in lanes])
            )

        # Lanes move within groups of four for as long as they can, which is quicker than across them.
        sums, groups = cgutils.unpack_tuple(e.builder, e.values[0]), range(0, LANES, 4)
        for lanes in ((0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1)):
            chosen = [group + lane for group in groups for lane in lanes]
            sums = [folded(x, y, chosen, 2) for x, y in zip(sums[::2], sums[1::2], strict=True)]
        if LANES == 16:
            sums = [folded(x, x, list(range(8)), 8) for x in sums]
        eight = folded(sums[0], sums[1], [0, 1, 2, 3, 8, 9, 10, 11], 4)
        return e.shuffle(eight, eight.type(None), range(LANES))

    return _emits(_vector(vectors), emit)


@_operation
def any_above(_: Any, vector: Any, floor: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        above = e.builder.fcmp_ordered(">", e.values[0], e.vector([e.argument(1, types.float32)] * LANES))
        return e.builder.icmp_unsigned(
            "!=", e.builder.bitcast(above, ir.IntType(LANES)), ir.IntType(LANES)(0)
        )

    return _emits(types.boolean(vector, floor), emit)


@_operation
def greater(_: Any, a: Any, b: Any) -> Any:
    """The greater of each pair of lanes; b's where a's is NaN."""
    return _emits(
        _vector(a, b), lambda e: e.builder.select(e.builder.fcmp_ordered(">", *e.values), *e.values)
    )


@_operation
def counted(_: Any, counts: Any, vector: Any) -> Any:
    """`counts`, with 1 added in each lane where `vector` has any bit set."""

    def emit(e: _Emitter) -> Any:
        bits = e.builder.bitcast(e.values[1], ir.VectorType(_INT, LANES))
        more = e.builder.fadd(e.values[0], e.vector([ir.FloatType()(1)] * LANES))
        return e.builder.select(e.builder.icmp_unsigned("!=", bits, bits.type(None)), more, e.values[0])

    return _emits(_vector(counts, vector), emit)


@_operation
def lanes_at_least(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a >= b."""

    def emit(e: _Emitter) -> Any:
        bits = e.builder.bitcast(e.builder.fcmp_ordered(">=", *e.values), ir.IntType(LANES))
        return e.builder.zext(bits, ir.IntType(64))

    return _emits(types.int64(a, b), emit)


@_operation
def lowest_lane(_: Any, bits: Any) -> Any:
    return _emits(types.int64(bits), lambda e: e.builder.cttz(e.argument(0, types.int64), ir.IntType(1)(1)))


@_operation
def lane_count(_: Any, bits: Any) -> Any:
    return _emits(types.int64(bits), lambda e: e.builder.ctpop(e.argument(0, types.int64)))


@_operation
def load_marked(_: Any, array: Any, offset: Any) -> Any:
    """From int8s that are each 2 × value + mark: words of the values, and words of the marks."""
    pair = types.UniTuple(_words, 2)

    def emit(e: _Emitter) -> Any:
        both = e.builder.sext(e.builder.load(e.address(ir.VectorType(ir.IntType(8), WORDS)), align=1), _WORDS)
        one = _WORDS([1] * WORDS)
        return e.context.make_tuple(e.builder, pair, [e.builder.ashr(both, one), e.builder.and_(both, one)])

    return _emits(pair(array, offset), emit)


@_operation
def splat_words(_: Any, value: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        first = e.vector([e.argument(0, types.int16)])
        return e.shuffle(first, first, [0] * WORDS)

    return _emits(_words(value), emit)


@_operation
def fma_words(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, lane by lane."""
    return _emits(_words(a, b, c), lambda e: e.builder.add(e.builder.mul(*e.values[:2]), e.values[2]))


@_operation
def add_words(_: Any, array: Any, offset: Any, words: Any) -> Any:
    """Add `words` to as many elements of a float32 array."""

    def emit(e: _Emitter) -> Any:
        floats = ir.VectorType(ir.FloatType(), WORDS)
        added = e.builder.fadd(
            e.builder.load(e.address(floats), align=4), e.builder.sitofp(e.values[2], floats)
        )
        return e.builder.store(added, e.address(floats), align=4)

    return _emits(types.none(array, offset, words), emit)


def _moment_count(sums: Any) -> int:
    """An n × 2 array holds (n, Σxy); an n × 2 × 4 one holds (n, Σxy, Σx, Σy, Σx², Σy²) and two of padding."""
    return 2 if sums.ndim == 2 else 8


@_operation
def add_moments(_: Any, sums: Any, row: Any, x: Any, y: Any) -> Any:
    """Add the pair (x, y) to a row of `sums` in one vector operation."""

    def emit(e: _Emitter) -> Any:
        x, y = e.argument(2, sums.dtype), e.argument(3, sums.dtype)
        one, zero = x.type(1), x.type(0)
        address = e.address(ir.VectorType(x.type, _moment_count(sums)), _moment_count(sums))
        count, sums_now = _moment_count(sums), e.builder.load(address, align=4)
        ys = e.vector([y] * count)
        # Every sum is one fused a × b + sum, so x and y round alike, and a similarity is symmetric to the
        # bit. The parts without y are lifted out of a loop with a fixed x.
        if count == 2:
            added = e.fma(ys, e.vector([zero, x]), e.builder.fadd(sums_now, e.vector([one, zero])))
        else:
            a = e.fma(
                ys, e.vector([zero] * 5 + [one, zero, zero]), e.vector([one, x, x, one, x] + [zero] * 3)
            )
            with_y, without = [zero, one] * 3 + [zero] * 2, [one, zero, one, zero, x] + [zero] * 3
            added = e.fma(a, e.fma(ys, e.vector(with_y), e.vector(without)), sums_now)
        return e.builder.store(added, address, align=4)

    return _emits(types.none(sums, row, x, y), emit)


@_operation
def moment(_: Any, sums: Any, row: Any, which: Any) -> Any:
    """One of a row's sums, as a float64."""

    def emit(e: _Emitter) -> Any:
        address = e.builder.gep(
            e.address(stride=_moment_count(sums)), [e.argument(2, types.int64)], inbounds=True
        )
        return e.context.cast(e.builder, e.builder.load(address), sums.dtype, types.float64)

    return _emits(types.float64(sums, row, which), emit)


@_operation
def clear_moments(_: Any, sums: Any, row: Any) -> Any:
    def emit(e: _Emitter) -> None:
        first = e.address(stride=_moment_count(sums))
        for which in range(_moment_count(sums)):  # one by one, or a loop around this would not be vectorised
            e.builder.store(
                e.context.get_constant(sums.dtype, 0), e.builder.gep(first, [_INT(which)], inbounds=True)
            )

    return _emits(types.none(sums, row), emit)


@_operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching an element's cache line. Harmless past the end of the array."""

    def emit(e: _Emitter) -> Any:
        return e.call("llvm.prefetch.p0", ir.VoidType(), e.address(ir.IntType(8)), _INT(0), _INT(3), _INT(1))

    return _emits(types.none(array, offset), emit)


@_operation
def bits_of(_: Any, value: Any) -> Any:
    """The bits of a float32, as an int32."""
    return _emits(types.int32(value), lambda e: e.builder.bitcast(e.argument(0, types.float32), _INT))


@_operation
def float_of(_: Any, bits: Any) -> Any:
    return _emits(
        types.float32(bits), lambda e: e.builder.bitcast(e.argument(0, types.int32), ir.FloatType())
    )


@_operation
def try_lock(_: Any, locks: Any, offset: Any) -> Any:
    """Take one of an int32 array of locks, if it is free."""

    def emit(e: _Emitter) -> Any:
        return e.builder.icmp_signed(
            "==", e.builder.atomic_rmw("xchg", e.address(), _INT(1), "acquire"), _INT(0)
        )

    return _emits(types.boolean(locks, offset), emit)


@_operation
def unlock(_: Any, locks: Any, offset: Any) -> Any:
    return _emits(
        types.none(locks, offset), lambda e: e.builder.store_atomic(_INT(0), e.address(), "release", 4)
    )
