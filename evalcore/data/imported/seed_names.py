"""Take the seeds of imported runs from the names of their files."""

import re
from collections.abc import Sequence


def seeds_in_names(names: Sequence[str]) -> list[int]:
    """Return a seed for each name: the number after "seed", or the one number in which they all differ.

    Failing that, they are counted from 1 in the order of their names.

    >>> seeds_in_names(["bert-2e-5-run42.csv", "bert-2e-5-run7.csv"])
    [42, 7]
    """
    numbers = [list(map(int, re.findall(r"\d+", name))) for name in names]
    after_word = [list(map(int, re.findall(r"seed[\W_]?(\d+)", name, re.IGNORECASE)[-1:])) for name in names]
    for found in (after_word, numbers) if names[1:] else (after_word,):
        if len(set(map(len, found))) == 1:
            fitting = [
                seeds for seeds in zip(*found, strict=True) if len(set(seeds)) == len(names) and max(seeds) < 2**32
            ]
            if len(fitting) == 1:
                return list(fitting[0])
    order = sorted(names)
    return [order.index(name) + 1 for name in names]
