"""Vectors of sixteen numbers inside Numba kernels, built on Numba's low-level extension API."""
