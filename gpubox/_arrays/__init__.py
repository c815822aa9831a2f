"""The one layer that takes arrays from the caller's library and gives results back in it."""

from ._library import Array, Library
from ._memory import aligned_empty
from ._recognise import get_array_module, library_of, to_numpy

__all__ = ["Array", "Library", "aligned_empty", "get_array_module", "library_of", "to_numpy"]
