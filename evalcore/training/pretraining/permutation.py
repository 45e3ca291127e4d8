"""A random order that takes no memory, however many things it orders."""

import numpy as np


def permuted(places: np.ndarray, count: int, *seed: int) -> np.ndarray:
    """What stands at these places when 0 … count − 1 are shuffled.

    A Feistel network shuffles the numbers below a power of four. Those that land past `count` go through it again.
    """
    half = np.uint64(max(((count - 1).bit_length() + 1) // 2, 1))
    keys = np.random.RandomState(list(seed)).randint(2**62, size=6, dtype=np.int64).astype(np.uint64)
    mask, values = (np.uint64(1) << half) - np.uint64(1), places.astype(np.uint64)
    outside = np.ones(len(values), bool)
    while outside.any():
        left, right = values[outside] >> half, values[outside] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        values[outside] = (left << half) | right
        outside = values >= count
    return values.astype(np.int64)
