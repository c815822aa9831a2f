"""Stands in for the part of CuPy that gpubox uses. RawKernels are emulated, and the rest is NumPy.

Like CuPy, it refuses host arrays as operands and never converts to one unasked. It is stricter in
refusing arrays of another GPU.
"""

import math
import operator
import struct

import numpy as np

from . import compiler, runtime
from .runtime import cuda, record

# Each is in CuPy under the same name.
_FUNCTIONS = {
    *("argsort", "broadcast_to", "concatenate", "count_nonzero", "flatnonzero", "maximum"),
    *("ones", "stack", "where", "zeros"),
}
_METHODS = {"all", "any", "astype", "copy", "max", "min", "reshape", "sum", "take", "view"}
_OPERATORS = ("add", "and", "mul", "or", "sub", "truediv", "xor")
_WAITING = {"flatnonzero"}  # The size of its result depends on values.


class ndarray:
    __module__ = "cupy"
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None):
        dtype = np.dtype(dtype)
        if dtype.char not in "?bhilqBHILQefdFDE" or not dtype.isnative:  # "E" is bfloat16.
            raise ValueError(f"Unsupported dtype {dtype}")
        size = math.prod(np.atleast_1d(shape).tolist()) * dtype.itemsize
        self.data = memptr or runtime.alloc(size)
        self._values = np.ndarray(shape, dtype, self.data.mem.bytes, self.data.offset)

    def __getattr__(self, name):
        if name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
            return getattr(self._values, name)
        if name in _METHODS:
            return _on_device(getattr(np.ndarray, name)).__get__(self)
        raise AttributeError(f"the stand-in for cupy.ndarray has no {name!r}")

    @property
    def device(self):
        return cuda.Device(self.data.device_id)

    def get(self, out=None, blocking=True):
        out = np.empty(self.shape, self.dtype) if out is None else out
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise TypeError("`out` must have the array's shape and dtype")
        if not (out.flags.c_contiguous or out.flags.f_contiguous):
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        runtime.copy_to_host_async(out, self._values)
        if blocking:
            runtime.synchronize()
        return out

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, ndarray) and part.dtype == bool for part in index):
            runtime.synchronize()
        # With an ellipsis, NumPy too gives a view where it would give a scalar.
        ellipsis = () if any(part is ... for part in index) else (...,)
        return _on_device(operator.getitem)(self, index + ellipsis)


def _on_device(function):
    def call(*arguments, **options):
        operands = []
        arguments = _unwrap(arguments, operands)
        options = {name: _unwrap(value, operands) for name, value in options.items()}
        with np.errstate(all="ignore"):
            result = function(*arguments, **options)
        if result is not None and (view := _as_view(result, operands)) is not None:
            return view
        _require_current_device(operands)
        record.operations.append(function.__name__)
        if function.__name__ in _WAITING:
            runtime.synchronize()
        return None if result is None else _copy_to_device(np.asarray(result))

    return call


def _unwrap(value, operands):
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, operands) for item in value)
    if isinstance(value, ndarray):
        operands.append(value)
        return value._values
    return value


def _as_view(result, operands):
    for operand in operands if isinstance(result, np.ndarray) else ():
        offset = result.ctypes.data - operand.data.mem.ptr
        if 0 <= offset < len(operand.data.mem.bytes):
            view = object.__new__(ndarray)
            view.data, view._values = operand.data + (offset - operand.data.offset), result
            return view
    return None


def _require_current_device(arrays):
    if any(array.data.device_id != runtime.current_device() for array in arrays):
        raise ValueError("The device where the array resides is different from the current device")


def _copy_to_device(values):
    # CuPy keeps Fortran order too, so code that assumes C order fails here as it would there.
    fortran = values.flags.f_contiguous and not values.flags.c_contiguous
    result = ndarray(values.shape[:: -1 if fortran else 1], values.dtype.newbyteorder("="))
    result._values = result._values.T if fortran else result._values
    result._values[...] = values
    return result


for _name in (
    *(prefix + name for name in _OPERATORS for prefix in ("", "r", "i")),
    *("abs", "eq", "ge", "gt", "invert", "le", "lt", "ne", "neg", "setitem"),
):
    setattr(ndarray, f"__{_name}__", _on_device(getattr(np.ndarray, f"__{_name}__")))

empty = ndarray


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        _require_current_device([values])
        return values.astype(dtype or values.dtype, copy=False)
    if hasattr(values, "__cuda_array_interface__"):
        return _borrow(values)
    source = np.asarray(values, dtype)
    result = _copy_to_device(source)
    runtime.note_upload(source, result._values)
    return result


def _borrow(foreign):
    """A view of a contiguous array; but as in CuPy, one of another GPU is copied to this one."""
    interface = foreign.__cuda_array_interface__
    address, shape, dtype = interface["data"][0], interface["shape"], np.dtype(interface["typestr"])
    device = runtime.pointer_attributes(address).device
    memory = cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, foreign, device)
    view = ndarray(shape, dtype, cuda.MemoryPointer(memory, 0))
    return view if device == runtime.current_device() else _copy_to_device(view._values)


array = asarray


def __getattr__(name):
    if name in _FUNCTIONS:
        return _on_device(getattr(np, name))
    raise AttributeError(f"the stand-in for cupy has no {name!r}")


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options

    def __call__(self, grid, block, args):
        arrays = [argument for argument in args if isinstance(argument, ndarray)]
        _require_current_device(arrays)
        if not all(array.flags.c_contiguous or array.ndim == 1 for array in arrays):
            raise compiler.KernelError(f"{self.name} was given a strided array")
        record.launches.append(self)
        record.order.append(("launch", runtime.current_stream().ptr))
        arguments = [_as_argument(argument) for argument in args]
        seed = runtime.luck.getrandbits(31)
        compiler.launch(self.code, self.options, self.name, grid, block, arguments, seed)
        if any(array.data.mem.was_overrun() for array in arrays):
            raise compiler.KernelError(f"{self.name}: a write just outside a buffer")


def _as_argument(value):
    if value is None or isinstance(value, ndarray):
        return "p", struct.pack("P", 0 if value is None else value.data.ptr)
    if type(value) not in (bool, int, float) and not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"Unsupported type {type(value)}")
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise OverflowError("Python int too large to convert to C long")
    value = np.asarray(value)
    if value.size != 1:
        raise TypeError("Only numpy.ndarrays of size one can be passed by value")
    return value.dtype.kind, value.tobytes()
