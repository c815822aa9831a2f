"""Emulated device memory: poisoned when new, and fenced by pages that fault."""

import ctypes
import mmap
from functools import cache

import numpy as np

POISON = 0x6B  # As any type, a huge positive number, which wins comparisons and so shows.

_ALIGNMENT = 16


@cache
def _mprotect():
    function = ctypes.CDLL(None).mprotect
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    return function


class Allocation:
    """`size` bytes that touch the guard page after them, or else the one before."""

    def __init__(self, size, device_id, at_end):
        page = mmap.PAGESIZE
        inside = size + -size % page
        mapped = mmap.mmap(-1, inside + 2 * page, mmap.MAP_PRIVATE)
        pages = np.frombuffer(mapped, np.uint8)
        for guard in 0, page + inside:
            if _mprotect()(pages.ctypes.data + guard, page, 0):
                raise MemoryError("no guard page could be set")
        pages[page:-page] = POISON

        padded = size + -size % _ALIGNMENT
        start = page + (inside - padded if at_end else 0)
        self.bytes = pages[start : start + size]
        self.ptr = pages.ctypes.data + start
        self.device_id = device_id
        self._slack = pages[start + size : start + padded]

    def was_overrun(self):
        """Whether the few bytes that alignment leaves before the guard page were written."""
        return bool((self._slack != POISON).any())


class UnownedMemory:
    """Another library's memory, which here is the host's."""

    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.device_id, self._owner = ptr, device_id, owner
        self.bytes = np.frombuffer((ctypes.c_char * size).from_address(ptr or id(self)), np.uint8)

    def was_overrun(self):
        return False


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.offset = mem, offset
        self.ptr, self.device_id = mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.offset + offset)

    def memset_async(self, value, size):
        np.ndarray(size, np.uint8, self.mem.bytes, self.offset).fill(value)
