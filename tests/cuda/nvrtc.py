"""Compiling for a GPU without having one. CuPy's own compiler calls need a driver."""

from typing import NamedTuple

from cuda.bindings import nvrtc


class Compiled(NamedTuple):
    log: str
    ptx: str


def compile_for(architecture, source, options):
    """Machine code for, say, "sm_90", with the option that CuPy always adds."""
    options = [*options, "-ftz=true", f"-arch={architecture}"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(log)
        return Compiled(log, _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(program, get_size, get):
    buffer = bytearray(get_size(program)[1])
    get(program, buffer)
    return buffer.rstrip(b"\0").decode()
