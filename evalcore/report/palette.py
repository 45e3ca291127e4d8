"""One colour for each recipe, the same on every page."""

from collections.abc import Iterable

# Okabe and Ito's colours without their yellow and black, then three of Tol's: all visible on white and on near-black.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933", "#8C6FD8", "#44AA99")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "star", "hexagram")
NEUTRAL = "#8A8F98"


class Palette:
    """Names past the last colour start over with another symbol. A name not seen before takes the next place."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._places = {name: place for place, name in enumerate(dict.fromkeys(names))}

    def _place(self, name: str) -> int:
        return self._places.setdefault(name, len(self._places))

    def alias(self, name: str, like: str) -> None:
        self._places.setdefault(name, self._place(like))

    def colour(self, name: str) -> str:
        return COLOURS[self._place(name) % len(COLOURS)]

    def symbol(self, name: str) -> str:
        return SYMBOLS[self._place(name) // len(COLOURS) % len(SYMBOLS)]


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
