"""Appending the chosen lanes of a vector to a list, in the way that suits the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._cache import processor_features
from .lanes import WIDTH, call_llvm, pack
from .memory import locate, shuffle

_HALF = WIDTH // 2


@intrinsic
def store_selected(_: Any, array: Any, index: Any, values: Any, mask: Any) -> Any:
    """Write the masked integer lanes side by side. The rest of sixteen may be overwritten."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        features = processor_features() if values.dtype == types.int32 else []
        way = (
            _with_avx512
            if "+avx512f" in features
            else _with_avx2
            if "+avx2" in features
            else _anywhere
        )
        way(builder, locate(context, builder, signature, args, WIDTH)[0], *args[2:])

    return types.none(array, index, values, mask), emit


def _with_avx512(builder: Any, address: Any, values: Any, mask: Any) -> None:
    # In a register, since compacting straight to memory is very slow on Zen 4.
    name, vector = "x86.avx512.mask.compress.{}", values.type
    builder.store(call_llvm(builder, name, vector, vector, values, values, mask), address, align=1)


def _with_avx2(builder: Any, address: Any, values: Any, mask: Any) -> None:
    """Each half is permuted by a table's row, which lists the set bits of its eight-bit mask."""
    half, row = ir.VectorType(ir.IntType(32), _HALF), ir.VectorType(ir.IntType(8), _HALF)
    orders = [sorted(range(_HALF), key=lambda lane: ~bits >> lane & 1) for bits in range(256)]
    table = cgutils.global_constant(
        builder, "orders", ir.ArrayType(row, 256)([row(o) for o in orders])
    )
    address, all_bits = builder.bitcast(address, half.element.as_pointer()), pack(builder, mask)
    for first in 0, _HALF:
        bits = builder.and_(builder.lshr(all_bits, all_bits.type(first)), all_bits.type(255))
        order = builder.zext(builder.load(cgutils.gep(builder, table, 0, bits)), half)
        own = shuffle(builder, values, values, range(first, first + _HALF))
        compact = call_llvm(builder, "x86.avx2.permd", half, half, own, order)
        builder.store(compact, builder.bitcast(address, half.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(bits)])


def _anywhere(builder: Any, address: Any, values: Any, mask: Any) -> None:
    """LLVM makes this a branch for each lane, so one more to skip them all pays."""
    bits = pack(builder, mask)
    with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0))):
        call_llvm(
            builder, "masked.compressstore.{}", values.type, ir.VoidType(), values, address, mask
        )
