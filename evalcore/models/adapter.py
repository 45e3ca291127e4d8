"""Load an adapter that peft saved, and merge it into its base model."""

from functools import cached_property
from typing import Any

import transformers
from torch import Tensor

from evalcore.errors import EvalcoreError

_ENDINGS = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
    "CAUSAL_LM": "ForCausalLM",
    "SEQ_2_SEQ_LM": "ForSeq2SeqLM",
    "FEATURE_EXTRACTION": "",
}
ADAPTER_BASE = "adapter_base"
"""The key in the config of an adapter that a run kept. See `kept_adapter.py`."""
PEFT_PREFIX = "base_model.model."
TOKEN_ROWS = "token_adapter.trainable_tokens_delta"
"""The end of peft's name for the embeddings of new tokens."""
_OUTPUT_LAYERS = ("classifier.weight", "score.weight", "classifier.out_proj.weight", "head.out_proj.weight")


def task_type_of(model: Any) -> str | None:
    """Return peft's name for a model's head. It has none for a choice among options."""
    if getattr(model.config, "has_score_head", False):
        return "SEQ_CLS"
    return next((name for name, ending in _ENDINGS.items() if ending and type(model).__name__.endswith(ending)), None)


class Adapter:
    def __init__(self, location: str, revision: str | None) -> None:
        import peft  # slow to import

        self._config = peft.PeftConfig.from_pretrained(location, revision=revision)
        self._weights = peft.load_peft_weights(location, device="cpu", revision=revision)
        if self._config.is_prompt_learning:
            raise EvalcoreError(f"its adapter ({self._config.peft_type.value}) cannot be merged into the weights.")

    @cached_property
    def _ending(self) -> str | None:
        task_type = getattr(self._config.task_type, "value", self._config.task_type)
        return _ENDINGS.get(task_type)

    def describe_head(self, config: Any) -> None:
        """Record in the base model's config which head the adapter was trained with."""
        if self._ending is not None:
            config.architectures = [type(config).__name__.removesuffix("Config") + (self._ending or "Model")]
        elif name := (self._config.auto_mapping or {}).get("base_model_class"):
            config.architectures = [name]
        for name, weight in self._weights.items():
            if name.endswith(_OUTPUT_LAYERS) and len(weight) != config.num_labels:
                config.num_labels = len(weight)

    def model_class(self, config: Any) -> Any:
        name = (config.architectures or [""])[0] if self._ending is None else f"AutoModel{self._ending}"
        return getattr(transformers, name, transformers.AutoModel)

    def merged_weights(self, model: Any, missing: set[str]) -> dict[str, Tensor]:
        """Return the merged weights, without those that are `missing` from both the model and the adapter."""
        import peft

        brought = {name.removeprefix(PEFT_PREFIX) for name in self._weights}
        if not any(name.endswith((*_OUTPUT_LAYERS, "qa_outputs.weight")) for name in brought):
            self._config.task_type = None  # Otherwise peft would look for a head in it.
        self._config.base_model_name_or_path = None  # Otherwise peft would warn that the model has moved.
        wrapped = peft.get_peft_model(model, self._config)
        unused = peft.set_peft_model_state_dict(wrapped, dict(self._weights)).unexpected_keys
        if unused:
            raise EvalcoreError(f"its adapter does not fit the model, which has no weight {unused[0]}.")
        weights = wrapped.eval().merge_and_unload().state_dict()
        return {name: weight for name, weight in weights.items() if name not in missing - brought}

    def merged_with_own_head(self, model: Any, missing: set[str]) -> dict[str, Tensor]:
        """Like `merged_weights`, for an adapter that a run kept.

        peft merges only the updates. A decoder is loaded as a language model, in which peft would find no head.
        """
        own = {name: self._weights.pop(name) for name in list(self._weights) if ".lora_" not in name}
        head = {name.removeprefix(PEFT_PREFIX): weight for name, weight in own.items()}
        for name in [name for name in head if name.endswith(TOKEN_ROWS)]:
            table = model.get_input_embeddings().weight.data
            table[self._config.trainable_token_indices] = head.pop(name).to(table.dtype)
        self._config.trainable_token_indices = None
        self._config.modules_to_save = None
        return self.merged_weights(model, missing) | head
