"""Random numbers that are a function of their place, and so the same on every backend.

Operands are 32-bit integers whose arithmetic wraps. Shifts are masked, so they may be signed.
"""

from typing import Any

KEYS = 2**31


def scramble(bits: Any) -> Any:
    """A bijection in which each bit stirs all others. The constants are from Hash Prospector."""
    bits = (bits ^ ((bits >> 16) & 0xFFFF)) * 0x21F0AAAD
    bits = (bits ^ ((bits >> 15) & 0x1FFFF)) * 0x735A2D97
    return bits ^ ((bits >> 15) & 0x1FFFF)


def random_key(seed_low: Any, seed_high: Any, image: Any, index: Any) -> Any:
    """A number from 0 to `KEYS - 1`. The seed and the image choose one of 2**64 sequences."""
    start = scramble(scramble(scramble(seed_low + 0x3C6EF372) ^ seed_high) + image)
    twist = scramble(scramble(scramble(seed_high + 0x510E527F) ^ seed_low) + start)
    return scramble(scramble(index + start) ^ twist) & (KEYS - 1)
