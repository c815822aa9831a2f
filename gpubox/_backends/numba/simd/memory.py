"""Moving lanes between registers and C-contiguous arrays.

An index is an integer or a tuple, and names the first of sixteen elements along the last axis.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from .._compile import inline
from . import lanes
from .lanes import WIDTH, Lanes, call_llvm, spread

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.int32)


def locate(context: Any, builder: Any, signature: Any, args: Any, span: int) -> tuple[Any, Any]:
    """Emit the indexed element's address as a vector's, and how many elements are left from it."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    else:
        parts = zip([args[1]], [index_type], strict=True)
    index = [context.cast(builder, value, given, types.intp) for value, given in parts]

    def address(index: list[Any]) -> Any:
        return cgutils.get_item_pointer(
            context, builder, array_type, array, index, boundscheck=bool(config.BOUNDSCHECK)
        )

    address([*index[:-1], builder.add(index[-1], _INT64(span - 1))])  # For the bounds check alone.
    vector = ir.VectorType(context.get_data_type(array_type.dtype), WIDTH)
    left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    return builder.bitcast(address(index), vector.as_pointer()), left


def _lowest_lanes(builder: Any, count: Any) -> Any:
    # By comparing: without AVX-512, a mask from an integer's bits is built a lane at a time.
    numbers = ir.VectorType(_INT32, WIDTH)(list(range(WIDTH)))
    first = builder.insert_element(numbers, builder.trunc(count, _INT32), _INT32(0))
    return builder.icmp_signed("<", numbers, shuffle(builder, first, first, [0] * WIDTH))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Sixteen elements, which must all exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(locate(context, builder, signature, args, WIDTH)[0], align=1)

    return Lanes(array.dtype)(array, index), emit


@intrinsic
def load_or(_: Any, array: Any, index: Any, fill: Any) -> Any:
    """Sixteen elements, with `fill` for those past the end."""
    result = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, left = locate(context, builder, signature, args, 1)
        vector = address.type.pointee
        slot = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", left, _INT64(WIDTH)), likely=True) as (
            whole,
            tail,
        ):
            with whole:
                builder.store(builder.load(address, align=1), slot)
            with tail:
                rest = _lowest_lanes(builder, left), spread(context, builder, args[2], fill, result)
                builder.store(
                    call_llvm(
                        builder, "masked.load.{}.p0", vector, vector, address, _INT32(1), *rest
                    ),
                    slot,
                )
        return builder.load(slot)

    return result(array, index, fill), emit


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Write the lanes that fall inside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, left = locate(context, builder, signature, args, 1)
        vector = address.type.pointee
        data = builder.zext(args[2], vector) if values == lanes.MASK else args[2]
        with builder.if_else(builder.icmp_signed(">=", left, _INT64(WIDTH)), likely=True) as (
            whole,
            tail,
        ):
            with whole:
                builder.store(data, address, align=1)
            with tail:
                rest = address, _INT32(1), _lowest_lanes(builder, left)
                call_llvm(builder, "masked.store.{}.p0", vector, ir.VoidType(), data, *rest)

    return types.none(array, index, values), emit


@intrinsic
def overwrite(_: Any, array: Any, index: Any, values: Any) -> Any:
    """`store` where all sixteen elements exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], locate(context, builder, signature, args, WIDTH)[0], align=1)

    return types.none(array, index, values), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start a flat array's element on its way to the cache. It need not exist."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.none(array, types.int64), emit


def _locate_each(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[Any]:
    """Emit an array's addresses at integer lanes along its first axis."""
    array_type, indices = signature.args
    array = context.make_array(array_type)(context, builder, args[0])
    data, length = array.data, builder.extract_value(array.shape, 0)
    if array_type.layout == "C":  # A constant, which the load can multiply by.
        step = _INT64(array_type.dtype.bitwidth // 8 * (1 if array_type.ndim == 1 else 4))
    else:
        step = builder.extract_value(array.strides, 0)
    start = builder.bitcast(data, cgutils.voidptr_t)
    for lane in map(_INT32, range(WIDTH)):
        index = builder.extract_element(args[1], lane)
        index = context.cast(builder, index, indices.dtype, types.intp)
        if config.BOUNDSCHECK:
            cgutils.do_boundscheck(context, builder, index, length)
        yield builder.bitcast(builder.gep(start, [builder.mul(index, step)]), data.type)


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """The elements of a flat array of any stride at integer lanes, which must all exist."""
    result = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(result), None)
        for lane, address in enumerate(_locate_each(context, builder, signature, args)):
            vector = builder.insert_element(vector, builder.load(address), _INT32(lane))
        return vector

    return result(array, indices), emit


def _locate_rows(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    """Emit the address of sixteen rows of an (N, 4) array, as that of one long vector."""
    own = context.make_array(array_type)(context, builder, array)
    for index in builder.add(row, _INT64(WIDTH - 1)), row:  # The first is for the bounds check.
        address = cgutils.get_item_pointer(
            context,
            builder,
            array_type,
            own,
            [index, _INT64(0)],
            boundscheck=bool(config.BOUNDSCHECK),
        )
    return builder.bitcast(address, ir.VectorType(address.type.pointee, 4 * WIDTH).as_pointer())


def shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(order)), list(order)))


@intrinsic
def load_rows(_: Any, boxes: Any, row: Any) -> Any:
    """Sixteen rows of an (N, 4) array, as a box of lanes."""
    box = types.UniTuple(Lanes(boxes.dtype), 4)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows = builder.load(_locate_rows(context, builder, boxes, *args), align=1)
        return _columns_of(context, builder, box, rows)

    return box(boxes, types.int64), emit


@intrinsic
def gather_rows(_: Any, boxes: Any, rows: Any) -> Any:
    """The rows of an (N, 4) array at integer lanes, as a box of lanes."""
    box = types.UniTuple(Lanes(boxes.dtype), 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = ir.VectorType(context.get_data_type(boxes.dtype), 4).as_pointer()
        addresses = _locate_each(context, builder, signature, args)
        parts = [builder.load(builder.bitcast(address, four), align=1) for address in addresses]
        while len(parts) > 1:
            order = range(2 * parts[0].type.count)
            parts = [
                shuffle(builder, parts[i], parts[i + 1], order) for i in range(0, len(parts), 2)
            ]
        return _columns_of(context, builder, box, parts[0])

    return box(boxes, rows), emit


def _columns_of(context: Any, builder: Any, box: Any, rows: Any) -> Any:
    parts = [shuffle(builder, rows, rows, range(axis, 4 * WIDTH, 4)) for axis in range(4)]
    return context.make_tuple(builder, box, parts)


@intrinsic
def store_rows(_: Any, boxes: Any, row: Any, box: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        x1, y1, x2, y2 = cgutils.unpack_tuple(builder, args[2])
        halves = [shuffle(builder, *pair, range(2 * WIDTH)) for pair in ((x1, y1), (x2, y2))]
        order = [axis * WIDTH + lane for lane in range(WIDTH) for axis in range(4)]
        rows = shuffle(builder, halves[0], halves[1], order)
        builder.store(rows, _locate_rows(context, builder, boxes, *args[:2]), align=1)

    return types.none(boxes, types.int64, box), emit


@intrinsic
def set_bytes(_: Any, array: Any, value: Any) -> Any:
    """Fill an array with 0 or -1 by `memset`, which is several times quicker than Numba's loops."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        own = context.make_array(array)(context, builder, args[0])
        byte = context.cast(builder, args[1], value, types.int8)
        cgutils.memset(builder, own.data, builder.mul(own.nitems, own.itemsize), byte)

    return types.none(array, value), emit


@inline
def indices_from(start: int) -> Any:
    return load(_LANE_NUMBERS, 0) + start


@inline
def load_boxes(columns: Any, start: int) -> Any:
    """Sixteen boxes of an array whose first four rows are x1, y1, x2 and y2."""
    return (
        load(columns, (0, start)),
        load(columns, (1, start)),
        load(columns, (2, start)),
        load(columns, (3, start)),
    )


@inline
def gather_boxes(columns: Any, indices: Any) -> Any:
    """`load_boxes` at integer lanes."""
    return (
        gather(columns[0], indices),
        gather(columns[1], indices),
        gather(columns[2], indices),
        gather(columns[3], indices),
    )


@inline
def box_at(boxes: Any, row: Any) -> Any:
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@inline
def in_every_lane(box: Any) -> Any:
    return lanes.full(box[0]), lanes.full(box[1]), lanes.full(box[2]), lanes.full(box[3])


@inline
def in_first_lane(box: Any) -> Any:
    return lanes.first(box[0]), lanes.first(box[1]), lanes.first(box[2]), lanes.first(box[3])


@inline
def round_up(count: int) -> int:
    """To a whole number of vectors."""
    return -(-count // WIDTH) * WIDTH
