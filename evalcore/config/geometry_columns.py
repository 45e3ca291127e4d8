"""The measures of hidden states, and how a study's `columns` name one: `isoscore`, or `pooled_isoscore@3`."""

import re
from collections.abc import Container
from dataclasses import dataclass

MEASURES = {
    "isoscore": "IsoScore",
    "dimension": "Intrinsic dimension (TwoNN)",
    "mean_cosine": "Mean cosine",
    "mean_norm": "Norm of the mean",
    "effective_rank": "Effective rank",
}
SIMILARITY = "cka"
"""The similarity of a layer's states to what they were before training."""
COLUMN_MEASURES = MEASURES | {SIMILARITY: "CKA with the start"}
_DECIMALS = {"isoscore": 4, "dimension": 1, "mean_norm": 1, "effective_rank": 1}


@dataclass(frozen=True)
class GeometryColumn:
    measure: str
    tokens: str = "all"
    layer: int | None = None
    """None means each model's last layer."""

    @classmethod
    def parse(cls, name: str, own_measures: Container[str] = ()) -> "GeometryColumn | None":
        """Return None if the name is not that of a measure."""
        measure, layer = re.fullmatch(r"(.*?)(?:@([0-9]{1,4}))?", name, re.DOTALL).groups()  # type: ignore[union-attr]
        for tokens, plain in (("all", measure), ("pooled", measure.removeprefix("pooled_"))):
            if plain in COLUMN_MEASURES or plain in own_measures:
                return cls(plain, tokens, None if layer is None else int(layer))
        return None

    @property
    def title(self) -> str:
        measure = COLUMN_MEASURES.get(self.measure, self.measure).removesuffix(" (TwoNN)")
        where = ["pooled"] * (self.tokens == "pooled") + [f"layer {self.layer}"] * (self.layer is not None)
        return f"{measure} ({', '.join(where)})" if where else measure

    @property
    def detail(self) -> str:
        layer = "last layer" if self.layer is None else f"layer {self.layer}"
        return f"{layer}, {'all tokens' if self.tokens == 'all' else 'pooled'}"

    @property
    def decimals(self) -> int:
        return _DECIMALS.get(self.measure, 3)
