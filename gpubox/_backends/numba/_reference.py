"""Passing a named tuple by its address.

Numba passes each field of each array in a tuple as an argument of its own. For a tuple of a dozen
arrays that is most of the code to compile, though none of it is left after inlining.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


@intrinsic
def by_reference(_: Any, fields: Any) -> Any:
    """A stand-in with the tuple's attributes, until the caller returns.

    It keeps no array alive, so only `inline` functions may make and use it.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _Reference(fields)(fields), emit


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return dict(zip(reference.target.fields, reference.target, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _read(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    place = reference.target.fields.index(name)
    return builder.load(cgutils.gep_inbounds(builder, address, 0, place))
