"""Building CUDA sources for the CPU, and launching their kernels."""

import ctypes
import hashlib
import re
import subprocess
from functools import cache
from pathlib import Path
from uuid import uuid4

_HERE = Path(__file__).parent
_BUILT = _HERE / "__pycache__"
_COMPILER = [
    *("g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-x", "c++", f"-I{_HERE}"),
    *("-U_FORTIFY_SOURCE", "-fcf-protection=none"),  # Both forbid a jump to another stack.
]
_KERNEL_FLAGS = [
    *("-include", "device.h", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-builtin"),
    *("-nostartfiles", "-fvisibility=hidden", "-fno-gnu-unique"),
    *("-fsanitize=alignment,bounds,shift,signed-integer-overflow",),
    *("-fsanitize-undefined-trap-on-error",),
]


class KernelError(RuntimeError):
    """A kernel did what would be a fault or undefined on a GPU."""


def _build(source, flags, mode=ctypes.DEFAULT_MODE):
    headers = [path.read_text() for path in sorted(_HERE.glob("*.h"))]
    digest = hashlib.sha256(repr((source, _COMPILER, flags, headers)).encode()).hexdigest()
    library = _BUILT / f"{digest[:24]}.so"
    if not library.exists():
        _BUILT.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{uuid4().hex}")
        subprocess.run(
            [*_COMPILER, *flags, "-", "-o", partial], input=source, text=True, check=True
        )
        partial.replace(library)
    return ctypes.PyDLL(str(library), mode)  # Holding the GIL lets one launch run at a time.


@cache
def _scheduler():
    return _build((_HERE / "scheduler.cpp").read_text(), [], ctypes.RTLD_GLOBAL)


@cache
def _module(source, options):
    _scheduler()
    names = re.findall(r"^KERNEL (\w+)", source, re.MULTILINE)
    threads = re.search(r"#define THREADS (\d+)", source)[1]
    defines = [option for option in options if option.startswith("-D")]
    exports = "".join(f"\nEXPORT_KERNEL({name})" for name in names)
    return _build(source + exports, [*_KERNEL_FLAGS, f"-DTHREADS={threads}", *defines])


def launch(source, options, name, grid, block, arguments, seed):
    """Run a kernel. Each argument is its bytes and its kind: p(ointer), i(nt), f(loat) or V."""
    module = _module(source, options)
    signature = ctypes.create_string_buffer(256)
    module[f"describe_{name}"](signature)
    given = b"".join(kind.encode() + bytes([1 + len(data) % 251]) for kind, data in arguments)
    if given != signature.value:
        raise KernelError(f"{name} takes {signature.value}, and was given {given}")

    run = module[f"launch_{name}"]
    run.restype = ctypes.c_char_p
    sizes = (ctypes.c_uint * 4)(*(*grid, 1)[:2], *(*block, 1)[:2])
    addresses = (ctypes.c_char_p * len(arguments))(*(data for _, data in arguments))
    if failure := run(sizes, addresses, ctypes.c_uint64(seed)):
        raise KernelError(f"{name}: {failure.decode()}")


def take_tallies():
    """How often kernels called `emulator::tally()` of late: in all, and in the busiest block."""
    counts = (ctypes.c_uint64 * 2)()
    _scheduler().take_tallies(counts)
    return tuple(counts)
