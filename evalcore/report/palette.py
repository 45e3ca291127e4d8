"""One colour for each recipe, the same on every page."""

import colorsys
from collections import defaultdict
from collections.abc import Iterable, Mapping

from evalcore.store.studies import Member

# Okabe and Ito's colours without their yellow and black, then others far from those. All show on white and on
# near-black.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933", "#8C6FD8", "#FF8A80"),
    *("#C2185B", "#8D6246", "#6CC24A", "#D4C21A", "#5B7083", "#C837D8", "#44AA99"),
)
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "star", "hexagram")
_OF_ONE_SYMBOL = 6
NEUTRAL = "#8A8F98"


class Palette:
    """Gives each name its own colour, in order of first use. The symbol changes after every few names."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        self._shades: dict[int, str] = {}
        """By place: the colours of sweeps' points."""

    @classmethod
    def of_runs(cls, runs: Iterable[Member]) -> "Palette":
        """The points of a sweep over one number share a hue, and go from light to dark as that number grows."""
        firsts = {run.recipe: run for run in runs}
        palette = cls(firsts)
        sweeps = defaultdict(list)
        for run in firsts.values():
            values = [value for setting, value in run.point.items() if setting != "model"]
            if len(values) == 1 and type(values[0]) in (int, float):
                sweeps[run.sweep, run.model].append((values[0], run.recipe))
        for number, points in enumerate(points for points in sweeps.values() if len(points) > 2):
            for rank, (_, name) in enumerate(sorted(points)):
                palette._shades[palette._place(name)] = _shade(number, rank / (len(points) - 1))
        return palette

    def _place(self, name: str) -> int:
        if name not in self._places:
            self._places[name] = max(self._places.values(), default=-1) + 1
        return self._places[name]

    def alias(self, name: str, like: str) -> None:
        self._places.setdefault(name, self._place(like))

    def renamed(self, names: Mapping[str, str]) -> "Palette":
        """Return a copy in which each new name has the look of its old one."""
        copy = Palette()
        moved = {new: self._place(old) for old, new in names.items()}
        copy._places = self._places | moved
        copy._shades = self._shades
        return copy

    def colour(self, name: str) -> str:
        place = self._place(name)
        if place in self._shades:
            return self._shades[place]
        if place < len(COLOURS):
            return COLOURS[place]
        # Steps of an irrational share of the circle never repeat a hue.
        return _hex(place * 0.381966 % 1, 0.38 + place * 0.754878 % 1 / 4)

    def symbol(self, name: str) -> str:
        return SYMBOLS[self._place(name) // _OF_ONE_SYMBOL % len(SYMBOLS)]


def _shade(sweep: int, share: float) -> str:
    """The hue drifts a little along the way, which tells more shades apart than lightness alone."""
    return _hex((0.72 + sweep * 0.381966 + 0.08 * share) % 1, 0.76 - 0.4 * share)


def _hex(hue: float, lightness: float) -> str:
    return "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(hue, lightness, 0.65)).hex().upper()


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
