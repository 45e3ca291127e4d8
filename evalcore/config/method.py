"""The base class of every method, built in or a user's."""

import inspect
from collections import deque
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from torch import Tensor, nn, optim

    from evalcore.config.checkpoint import ModelFacts
    from evalcore.config.training import Training
    from evalcore.training.hooks import Epoch, Position, Step

HOOKS = (
    "applies",
    "edit",
    "parameters",
    "optimizer",
    "start_epoch",
    "loss",
    "term",
    "after_step",
    "before_save",
    "state_dict",
    "load_state_dict",
)


class Method:
    """A change to how a model is trained. Each annotated field is a setting, and each hook is optional."""

    title: ClassVar[str] = ""
    """Its name on pages and in the methods paragraph. The class's name by default."""
    term_title: ClassVar[str] = ""
    """The heading of its curve."""
    extra_passes: ClassVar[float] = 0
    """For the time estimate: what it adds for each example, in forward passes. A backward pass counts as two."""
    reads_states: ClassVar[bool] = False
    """Says beforehand that it reads `step.states`, which saves a pass in the first step."""
    supports_packing: ClassVar[bool] = False
    """A promise that the modules and hooks which `edit` puts into the model treat each token by itself."""
    needs_language_model: ClassVar[bool] = False
    """It calls `step.language_model_loss()`, which takes a decoder with a trained output layer."""
    supports_graphs: ClassVar[bool] = False
    """A promise that a CUDA graph may replay its step without calling it: the step reads no value from the device,
    draws no random numbers, counts only the rows in `step.real`, and changes with time only through tensors that are
    written in place."""

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        """The settings are attributes before `__init__` runs. One that takes arguments also gets them as those."""
        method = cls.__new__(cls)
        vars(method).update(settings)
        cls.__init__(method, **(settings if inspect.signature(cls).parameters else {}))
        return method

    @classmethod
    def has(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Method, hook)

    def applies(self, training: "Training", model: "ModelFacts | None") -> bool:
        """False leaves it out of a run, and a ValueError refuses the launch. `model` is None until it is known."""
        return True

    def edit(self, model: Any) -> None:
        """Changes the stock transformers model in place, before training. It has its new head, and is on the device."""

    def parameters(self) -> Iterable["nn.Parameter"]:
        """Weights of its own, made by the end of `edit`. They train like the head's, and are saved with the model's."""
        return ()

    def optimizer(self, groups: list[dict[str, Any]]) -> "optim.Optimizer":
        """In AdamW's place. Each group has its `params`, its peak `lr` and its `weight_decay`."""
        raise NotImplementedError

    def start_epoch(self, epoch: "Epoch") -> None:
        """A run that resumes within an epoch calls it again, and then restores the weights and `state_dict`."""

    def loss(self, step: "Step") -> "Tensor":
        """One number for a batch, in place of the task's loss."""
        raise NotImplementedError

    def term(self, step: "Step") -> "Tensor":
        """One number for a batch, which is added to the loss."""
        raise NotImplementedError

    def after_step(self, step: "Position") -> None:
        """After each update of the weights."""

    def before_save(self, model: Any) -> None:
        """With `keep_weights`: turns the edited model into one that stock transformers loads."""

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs. By default, every attribute."""
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Its tensors are on the run's device. An object that is there is refilled, since a hook may hold it."""
        for name, saved in state.items():
            if not _refill(vars(self).get(name), saved):
                vars(self)[name] = saved


def _refill(present: Any, saved: Any) -> bool:
    from torch import nn

    if present is saved or type(present).__qualname__ != type(saved).__qualname__:
        return present is saved and saved is not None
    if isinstance(present, nn.Parameter):
        present.data = saved.data
    elif isinstance(present, nn.Module):
        present.load_state_dict(saved.state_dict())
    elif isinstance(present, list | deque):
        present.clear()
        present.extend(saved)
    elif isinstance(present, dict | set):
        present.clear()
        present.update(saved)
    elif hasattr(present, "__dict__") and type(present).__new__ is object.__new__:  # it has no other state
        vars(present).update(vars(saved))
    else:
        return inspect.isroutine(present)
    return True
