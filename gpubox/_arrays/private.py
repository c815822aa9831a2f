"""Every use of a name that another library keeps private, each for want of a public way.

`tests/frameworks/test_private.py` fails when one of them changes, and for Numba's cache
`tests/backends/test_environments.py`. A library is imported only by the function that needs it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Numba's passes for closures, array expressions and the like, which gpubox's kernels do without.
_NEEDLESS = {"inline_closure_likes", "inline_inlinables", "inline_overloads", "nopython_rewrites"}


def no_autograph(function: F) -> F:
    """`tf.autograph.experimental.do_not_convert` for a function or a class, without TensorFlow.

    Nothing here branches on a traced value, so rewriting it would only slow the first trace.
    """
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def constant_under_torch_compile(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without torch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def torch_func_test() -> Callable[[], bool]:
    """The test for whether `torch.func.vmap`, `grad` or the like is at work."""
    import torch

    return torch._C._are_functorch_transforms_active


def torch_fake_tensor_type() -> type:
    """The type of the tensors that `torch.export` traces with."""
    from torch._subclasses import FakeTensor

    return FakeTensor


def tensorflow_tape_test() -> Callable[[], bool]:
    """The test for whether a gradient tape or a forward accumulator is open."""
    from tensorflow.python.eager.record import could_possibly_record

    return could_possibly_record


def tensorflow_has_tangents(tensors: list[Any]) -> bool:
    """Whether a forward accumulator watches any of these."""
    from tensorflow.python.eager.forwardprop_util import pack_tangents

    return bool(pack_tangents(tensors).tangents)


def tensorflow_compiles_with_xla() -> bool:
    import tensorflow as tf

    return tf.__internal__.get_enclosing_xla_context() is not None


def jax_host_importer(cpu: Any, committed: bool) -> Callable[[Any], Any]:
    """What `jax.device_put` ends in. The public call would add half to an assignment's time."""
    import jax
    from jax._src.lib import xla_client

    sharding = jax.sharding.SingleDeviceSharding(cpu)
    kind_of = lru_cache(maxsize=64)(jax.core.ShapedArray)

    def adopt(plain: Any) -> Any:
        kind = kind_of(plain.shape, jax.dtypes.canonicalize_dtype(plain.dtype))
        return xla_client.batched_device_put(kind, sharding, [plain], [cpu], committed)

    return adopt


def numba_compiler_lock() -> Any:
    from numba.core.compiler_lock import global_compiler_lock

    return global_compiler_lock


def numba_subroutine(function: Callable[..., Any], types: Any, options: dict[str, Any]) -> Any:
    """Compile a function only as far as tidy LLVM code, for kernels to link in and optimise.

    `register_jitable` would also optimise it and make machine code of it, and again as a part of
    each function above it.
    """
    from llvmlite import binding
    from numba.core import codegen, compiler
    from numba.core.registry import cpu_target

    class Unfinished(codegen.JITCodeLibrary):
        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_instruction_combine_pass()
            passes.run(module, self._codegen._pass_builder())

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

    class Short(compiler.Compiler):
        def define_pipelines(self) -> list[Any]:
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [step for step in pipeline.passes if step[0].name() not in _NEEDLESS]
            pipeline.finalize()
            return [pipeline]

    flags = cpu_target.options.parse_as_flags(compiler.Flags(), options)
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    library = Unfinished(contexts[1].codegen(), function.__qualname__)
    result = compiler.compile_extra(*contexts, function, types, None, flags, {}, library, Short)
    return SimpleNamespace(signature=result.signature, description=result.fndesc, library=library)


def cache_where_possible(kernel: Any) -> None:
    """Numba's `cache=True`, except that a broken file or a full disk only costs a compilation."""
    try:
        kernel.enable_caching()
    except RuntimeError:  # No folder is writable.
        return
    cache = kernel._cache
    load, save = cache.load_overload, cache.save_overload

    def load_or_forget(*key: Any) -> Any:
        try:
            return load(*key)
        except Exception:  # Unpickling a cut file can raise anything.
            with suppress(OSError):
                cache.flush()
            return None

    def save_if_possible(*entry: Any) -> None:
        try:
            save(*entry)
        except Exception:
            # The index is written first, and must not point at another kernel's old data.
            with suppress(OSError):
                cache.flush()

    cache.load_overload, cache.save_overload = load_or_forget, save_if_possible
