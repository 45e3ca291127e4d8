"""The base class of every method, built in or a user's."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from torch import Tensor, nn, optim

    from evalcore.config.model_facts import ModelFacts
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
    "around_backward",
    "after_step",
    "around_scoring",
    "before_save",
    "state_dict",
    "load_state_dict",
)


class Method:
    """A change to how a model is trained: a loss term, an edit of the model, or an optimizer.

    Each annotated field is a setting that a study can set or sweep over. Every hook is optional.

    Example:
        ```python
        class Confidence(evalcore.Method):
            weight: float = 0.01

            def term(self, step):
                return self.weight * step.logits.square().mean()

        study = evalcore.Study(
            name="mine",
            tasks=["rte"],
            methods={"confidence": Confidence},
            recipes=[{"model": "distilbert/distilbert-base-uncased", "confidence": {"weight": [0, 0.01]}}],
        )
        ```
    """

    title: ClassVar[str] = ""
    """Its name on pages and in the methods paragraph. Defaults to the class's name."""
    term_title: ClassVar[str] = ""
    """The title of the curve of its loss term."""
    extra_passes: ClassVar[float] = 0
    """For the time estimate: the forward passes that it adds for each example. A backward pass counts as two."""
    reads_states: ClassVar[bool] = False
    """Set this if it reads `step.states`. That saves a forward pass in the first step."""
    supports_packing: ClassVar[bool] = False
    """Set this if the modules and hooks that `edit` adds treat each token by itself. Padding can then be removed."""
    supports_micro_batches: ClassVar[bool] = False
    """Set this if its `loss` or `term` is a mean over examples. A run that is out of memory may then split its batches.
    """
    needs_language_model: ClassVar[bool] = False
    """Set this if it calls `step.language_model_loss()`, which needs a decoder with a trained output layer."""
    supports_graphs: ClassVar[bool] = False
    """Set this if a CUDA graph may replay its step without calling it. The step must read no value from the device,
    draw no random numbers, count only the rows in `step.real`, and change only through tensors written in place.
    """

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        """Build the method.

        The settings become attributes before `__init__` runs, and its arguments if it takes any.
        """
        method = cls.__new__(cls)
        vars(method).update(settings)
        cls.__init__(method, **(settings if inspect.signature(cls).parameters else {}))
        return method

    @classmethod
    def has(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Method, hook)

    def applies(self, training: "Training", model: "ModelFacts | None") -> bool:
        """Return False to leave the method out of a run, or raise ValueError to refuse the launch.

        Args:
            training: The run's settings.
            model: Facts about the model, or None if it has not been looked up yet.
        """
        return True

    def edit(self, model: Any) -> None:
        """Change the model in place, before training.

        Args:
            model: The stock transformers model. It has its new head, and is on the device.
        """

    def parameters(self) -> Iterable["nn.Parameter"]:
        """Return the method's own weights, once `edit` has run.

        They train like the head, and are saved with the model.
        """
        return ()

    def optimizer(self, groups: list[dict[str, Any]]) -> "optim.Optimizer":
        """Return an optimizer to use instead of AdamW.

        Args:
            groups: The parameter groups. Each has its `params`, its peak `lr` and its `weight_decay`.
        """
        raise NotImplementedError

    def start_epoch(self, epoch: "Epoch") -> None:
        """Prepare for an epoch. A run that resumes within an epoch calls this again, before it restores its state."""

    def loss(self, step: "Step") -> "Tensor":
        """Return a scalar that replaces the task's loss for a batch."""
        raise NotImplementedError

    def term(self, step: "Step") -> "Tensor":
        """Return a scalar that is added to the loss for a batch."""
        raise NotImplementedError

    def around_backward(self, backward: Callable[[], None]) -> None:
        """Compute the gradients of a step. Those that are left when it returns are clipped and applied.

        Args:
            backward: Runs the forward and backward pass over the step's examples, and adds to the gradients. Each call
                draws the same dropout masks. The curve shows the loss of the first. In fp16 the gradients are scaled
                by a constant.
        """
        backward()

    def after_step(self, step: "Position") -> None:
        """Act after each update of the weights."""

    def around_scoring(self) -> Iterator[None]:
        """Change the model for scoring, `yield`, and undo the change.

        It surrounds predictions, the pick of an epoch, geometry and saved weights. The last one is never undone.
        """
        yield

    def before_save(self, model: Any) -> None:
        """Turn the edited model into one that stock transformers can load. Called only with `keep_weights`."""

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed run needs. The default is every attribute."""
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state, whose tensors are on the run's device.

        Existing objects are updated in place, because a hook in the model may refer to them.
        """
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
