"""A vector of sixteen numbers, as a value inside Numba kernels.

Automatic vectorisation gives up on early exits, masks and compaction, which these kernels are made
of. LLVM splits the vectors to fit the processor: one AVX-512 register, two of AVX2, four of NEON.

Operators work lane by lane. A scalar operand is spread over the lanes and takes their dtype, so a
Python constant never widens float32. This module is the `xp` of formulas that call no `exp`,
`log` or `atan2`; `maths` has those too.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


MASK = Lanes(types.boolean)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def spread(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    """Emit a scalar, or lanes as they are, as `lanes`."""
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), None)
    first = builder.insert_element(
        empty, context.cast(builder, value, given, lanes.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, WIDTH), None))


def call_llvm(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    """Emit a call to the variant of an LLVM intrinsic for this vector type."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name.format(f'v{WIDTH}{vector.element.intrinsic_name}')}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), arguments
    )


def _define_binary(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Teach Numba `function(a, b)` on lanes. `emit(builder, is_float, a, b)` writes its code."""

    def common(a: Any, b: Any) -> Any:
        lanes = {given for given in (a, b) if isinstance(given, Lanes)}
        return lanes.pop() if len(lanes) == 1 else None

    def result(a: Any, b: Any) -> Any:
        lanes = common(a, b)
        return MASK if lanes and gives_mask else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = common(*signature.args)
        a, b = (
            spread(context, builder, *pair, lanes)
            for pair in zip(values, signature.args, strict=True)
        )
        return emit(builder, isinstance(lanes.dtype, types.Float), a, b)

    type_callable(function)(lambda _: result)
    for operands in (
        (Lanes, Lanes),
        (Lanes, types.Number),
        (types.Number, Lanes),
        (MASK, types.Boolean),
    ):
        lower_builtin(function, *operands)(lower)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: getattr(builder, on_floats if is_float else on_integers)(
        a, b
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: (
        builder.fcmp_ordered if is_float else builder.icmp_signed
    )(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    compare = _comparison(symbol)
    return lambda builder, is_float, a, b: builder.select(compare(builder, is_float, a, b), a, b)


def minimum(a: Any, b: Any) -> Any:
    """The lesser in each lane; `b` if either is NaN, as one x86 instruction has it."""


def maximum(a: Any, b: Any) -> Any:
    """The greater in each lane; `b` if either is NaN."""


_define_binary(minimum, _choice("<"))
_define_binary(maximum, _choice(">"))
_define_binary(operator.add, _arithmetic("fadd", "add"))
_define_binary(operator.sub, _arithmetic("fsub", "sub"))
_define_binary(operator.mul, _arithmetic("fmul", "mul"))
_define_binary(operator.truediv, lambda builder, _, a, b: builder.fdiv(a, b))
_define_binary(operator.and_, lambda builder, _, a, b: builder.and_(a, b))
_define_binary(operator.or_, lambda builder, _, a, b: builder.or_(a, b))
_define_binary(operator.xor, lambda builder, _, a, b: builder.xor(a, b))
_define_binary(operator.lshift, lambda builder, _, a, b: builder.shl(a, b))
_define_binary(operator.rshift, lambda builder, _, a, b: builder.ashr(a, b))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), gives_mask=True)


type_callable(operator.invert)(lambda _: lambda mask: MASK if mask == MASK else None)
lower_builtin(operator.invert, MASK)(lambda context, builder, _, args: builder.not_(args[0]))


@intrinsic
def full(_: Any, value: Any) -> Any:
    """A scalar in every lane."""
    lanes = Lanes(types.unliteral(value))
    return lanes(value), lambda context, builder, _, args: spread(
        context, builder, args[0], value, lanes
    )


@intrinsic
def zeros_like(_: Any, x: Any) -> Any:
    return x(x), lambda context, builder, _, args: ir.Constant(args[0].type, None)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    lanes = a if isinstance(a, Lanes) else b

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        choices = (
            spread(context, builder, args[1], a, lanes),
            spread(context, builder, args[2], b, lanes),
        )
        return builder.select(args[0], *choices)

    return lanes(mask, a, b), emit


def _elementwise(name: str, operands: int = 1) -> Any:
    """An LLVM intrinsic on float lanes. Further operands may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        values = [spread(context, builder, *pair, signature.return_type) for pair in pairs]
        return call_llvm(builder, name + ".{}", values[0].type, values[0].type, *values)

    typer: Any = {1: lambda _, x: (x(x), emit), 3: lambda _, x, y, z: (x(x, y, z), emit)}[operands]
    typer.__name__ = name
    return intrinsic(typer)


floor, sqrt = map(_elementwise, ("floor", "sqrt"))
type_callable(abs)(lambda _: lambda x: x if isinstance(x, Lanes) else None)
lower_builtin(abs, Lanes)(
    lambda context, builder, _, args: call_llvm(
        builder, "fabs.{}", args[0].type, args[0].type, *args
    )
)
multiply_add = _elementwise("fmuladd", 3)  # Fused where the processor can, so not bit for bit.
# These go to the C library, one lane at a time.
slow_exp, slow_log = map(_elementwise, ("exp", "log"))


@intrinsic
def astype(_: Any, x: Any, dtype: Any) -> Any:
    """Convert each lane. Floats are cut towards 0."""
    given, wanted = x.dtype, dtype.dtype

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        grows = wanted.bitwidth > given.bitwidth
        if given == wanted:
            return args[0]
        if isinstance(given, types.Float):
            to_float = builder.fpext if grows else builder.fptrunc
            convert = to_float if isinstance(wanted, types.Float) else builder.fptosi
        elif isinstance(wanted, types.Float):
            convert = builder.sitofp
        else:
            convert = (builder.sext if given.signed else builder.zext) if grows else builder.trunc
        return convert(args[0], context.get_value_type(Lanes(wanted)))

    return Lanes(wanted)(x, dtype), emit


@intrinsic
def as_floats(_: Any, x: Any) -> Any:
    """The inverse of `as_integers`."""
    lanes = Lanes(types.float32 if x.dtype.bitwidth == 32 else types.float64)
    return lanes(x), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(lanes)
    )


@intrinsic
def as_integers(_: Any, x: Any) -> Any:
    """The bits of floats, as signed integers of the same size."""
    lanes = Lanes(types.Integer.from_bitwidth(x.dtype.bitwidth))
    return lanes(x), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(lanes)
    )


@intrinsic
def first(_: Any, x: Any) -> Any:
    return x.dtype(x), lambda context, builder, _, args: builder.extract_element(args[0], _INT32(0))


@intrinsic
def at(_: Any, x: Any, lane: Any) -> Any:
    return x.dtype(x, lane), lambda context, builder, _, args: builder.extract_element(*args)


def _reduction(name: str) -> Any:
    def typer(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            vector, is_float = args[0].type, isinstance(x.dtype, types.Float)
            intrinsic_name = f"vector.reduce.{'f' if is_float else 's'}{name}.{{}}"
            result = call_llvm(builder, intrinsic_name, vector, vector.element, args[0])
            if is_float:
                result.fastmath.add("nnan")
            return result

        return x.dtype(x), emit

    typer.__name__ = f"reduce_{name}"
    return intrinsic(typer)


smallest, largest = _reduction("min"), _reduction("max")  # No lane may be NaN.


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of float lanes, by halves, and so the same on every processor."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[0]
        while (half := vector.type.count // 2) > 0:
            orders = (ir.VectorType(_INT32, half)(list(range(i, i + half))) for i in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, o) for o in orders))
        return builder.extract_element(vector, _INT32(0))

    return x.dtype(x), emit


def pack(builder: Any, mask: Any) -> Any:
    """Emit a mask as an int64 with a bit for each lane."""
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), _INT64)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit. It is true if any lane is."""
    return types.int64(mask), lambda context, builder, _, args: pack(builder, args[0])


@intrinsic
def count(_: Any, mask: Any) -> Any:
    return types.int64(mask), lambda context, builder, _, args: builder.ctpop(
        pack(builder, args[0])
    )


@intrinsic
def lowest(_: Any, mask: Any) -> Any:
    """The first true lane. There must be one."""
    return types.int64(mask), lambda context, builder, _, args: builder.cttz(
        pack(builder, args[0]), cgutils.false_bit
    )


class _SetBits(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("SetBits", types.int64)


@register_model(_SetBits)
class _SetBitsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, iterator: _SetBits) -> None:
        super().__init__(manager, iterator, _INT64.as_pointer())


@intrinsic
def each(_: Any, mask: Any) -> Any:
    """Iterate over the true lanes of a mask or its `bits`, in the function that calls this."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pending = (
            pack(builder, args[0])
            if mask == MASK
            else context.cast(builder, args[0], mask, types.int64)
        )
        return cgutils.alloca_once_value(builder, pending)

    return _SetBits()(mask), emit


@lower_builtin("iternext", _SetBits)
def _next_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pending = builder.load(args[0])
    builder.store(builder.and_(pending, builder.sub(pending, _INT64(1))), args[0])
    step = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    step.first = builder.cttz(pending, cgutils.false_bit)
    step.second = builder.icmp_unsigned("!=", pending, _INT64(0))  # Whether the loop goes on.
    return step._getvalue()
