"""A recipe's settings once it is parsed: a union with one member for each type of run.

`Training` is what a user may write, for any type. Each class here has only the settings of its own type, and its tag
as `type`. It refuses the others, and does not store them. A stage that several types share may still read one that a
type lacks, such as `shots`. It then gets a constant, which turns that feature off.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field

from evalcore.config.training import LINEAR_SETTINGS, PROBE_SETTINGS, PROMPT_SETTINGS, SCORING_SETTINGS, Training

_GEOMETRY = ("max_length", "stride", "precision", "tokenizer")
_OF_OTHER_TYPES = ("head_labels", "geometry_only", "probe", "prompt", "zero_shot")
_NOT_SETTINGS = {"type", "only_in_id"}


class RunSettings(Training):
    model_config = ConfigDict(extra="forbid")

    spelling: ClassVar[dict[str, Any]] = {}
    """The flags by which a study file asks for this type."""

    type: str
    only_in_id: dict[str, Any] = {}
    """Values that this type does not use, but that its id has always held. Leaving them out would change stored ids."""

    def __init_subclass__(cls, has: tuple[str, ...] = (), **options: Any) -> None:
        """Turn each setting that the type lacks into a constant, which pydantic does not take for a field."""
        super().__init_subclass__(**options)
        constants = {name: field.default for name, field in Training.model_fields.items()} | {"epochs": 0}
        lacking = [name for name in constants if name not in has]
        cls.__annotations__ = cls.__annotations__ | dict.fromkeys(lacking, ClassVar)
        for name in lacking:
            setattr(cls, name, cls.spelling.get(name, constants[name]))

    @classmethod
    def has(cls, name: str) -> bool:
        """Return whether this type has a setting or a method of this name."""
        if name in Training.model_fields:
            return name in cls.model_fields or name in cls.spelling
        return cls.model_config["extra"] == "allow"

    @classmethod
    def parse(cls, training: Training) -> Self:
        """Keep this type's own settings, of those that `Training.for_task` has returned."""
        given = training.model_dump(exclude=set(cls.spelling))
        parsed = cls(**{name: value for name, value in given.items() if cls.has(name)})
        own = parsed.identity()
        rest = {name: value for name, value in training.identity().items() if name not in own or own[name] != value}
        return parsed.model_copy(update={"only_in_id": rest})

    def changed(self, **settings: object) -> Self:
        """Return a copy with those of these settings that the type has."""
        return self.model_copy(update={name: value for name, value in settings.items() if self.has(name)})

    def as_written(self, mode: str = "python") -> dict[str, Any]:
        """Return every setting of its type, as a study file spells it."""
        return self.model_dump(mode=mode, exclude=_NOT_SETTINGS) | self.spelling

    def identity(self) -> dict[str, Any]:
        own = {name: value for name, value in super().identity().items() if name not in _NOT_SETTINGS}
        return own | self.only_in_id


class FineTuneSettings(RunSettings, has=tuple(name for name in Training.model_fields if name not in _OF_OTHER_TYPES)):
    model_config = ConfigDict(extra="allow")  # Its methods.

    type: Literal["fine-tuned"] = "fine-tuned"


class OwnHeadSettings(RunSettings, has=("head_labels", "stride", "prefix", *SCORING_SETTINGS)):
    type: Literal["own head"] = "own head"
    spelling: ClassVar = {"epochs": 0}


class GeometrySettings(RunSettings, has=("prefix", *_GEOMETRY)):
    type: Literal["geometry"] = "geometry"
    spelling: ClassVar = {"geometry_only": True}


class PromptSettings(RunSettings, has=PROMPT_SETTINGS):
    type: Literal["prompt"] = "prompt"


class ZeroShotSettings(RunSettings, has=("max_train_rows", *SCORING_SETTINGS)):
    type: Literal["zero-shot"] = "zero-shot"
    spelling: ClassVar = {"zero_shot": True}


class ZeroShotGeometrySettings(RunSettings, has=_GEOMETRY):
    type: Literal["zero-shot geometry"] = "zero-shot geometry"
    spelling: ClassVar = {"zero_shot": True, "geometry_only": True}


class LinearSettings(RunSettings, has=LINEAR_SETTINGS):
    type: Literal["linear"] = "linear"


class ProbeSettings(RunSettings, has=PROBE_SETTINGS):
    type: Literal["probe"] = "probe"


class ImportedPredictionsSettings(RunSettings, has=("max_eval_rows",)):
    """How the runs were trained is not known, so only the choice of rows to score applies to them."""

    type: Literal["imported predictions"] = "imported predictions"


class ImportedScoresSettings(RunSettings):
    type: Literal["imported scores"] = "imported scores"


AnyRunSettings = Annotated[
    FineTuneSettings
    | OwnHeadSettings
    | GeometrySettings
    | PromptSettings
    | ZeroShotSettings
    | ZeroShotGeometrySettings
    | LinearSettings
    | ProbeSettings
    | ImportedPredictionsSettings
    | ImportedScoresSettings,
    Field(discriminator="type"),
]
