"""An LSTM language model, which transformers lacks.

A copy of this file is saved beside each such model, so that it also loads without evalcore, with
`trust_remote_code=True`. It must therefore import nothing of evalcore's.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutput


class LstmConfig(PreTrainedConfig):
    model_type = "evalcore_lstm"

    vocab_size: int = 40_000
    hidden_size: int = 768
    num_hidden_layers: int = 1
    max_position_embeddings: int = 512
    dropout: float = 0.1
    tie_word_embeddings: bool = True
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    pad_token_id: int | None = None


class _Base(PreTrainedModel):
    config_class = LstmConfig
    base_model_prefix = "lstm"


class LstmModel(_Base):
    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, width)
        # The embeddings are also the output layer. Without these norms they are too small to train with an LSTM.
        self.first_norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(config.num_hidden_layers))
        self.last_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)
        self.post_init()

    def forward(self, input_ids: Tensor, output_hidden_states: bool = False, **_: Any) -> BaseModelOutput:
        """Run the LSTM. Padding must be on the right, where no real token sees it."""
        states = [self.first_norm(self.embed_tokens(input_ids))]
        for layer in self.layers:
            states.append(_run_layer(layer, self.dropout(states[-1])))
        states[-1] = self.last_norm(states[-1])
        return BaseModelOutput(states[-1], tuple(states) if output_hidden_states else None)


def _run_layer(layer: nn.Module, states: Tensor) -> Tensor:
    """Under bf16, cuDNN's LSTM would compute in fp16, where gradients vanish without a loss scaler. It takes fp32."""
    device = states.device.type
    if device != "cpu" and torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16:
        with torch.autocast(device, enabled=False):
            return layer(states.float())[0]
    return layer(states)[0]


class LstmForCausalLM(_Base):
    _tied_weights_keys = {"lm_head.weight": "lstm.embed_tokens.weight"}

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        self.lstm = LstmModel(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.post_init()

    def forward(self, input_ids: Tensor, labels: Tensor | None = None, **options: Any) -> CausalLMOutput:
        output = self.lstm(input_ids, **options)
        logits = self.lm_head(output.last_hidden_state)
        loss = None
        if labels is not None:
            loss = nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
        return CausalLMOutput(loss, logits, output.hidden_states)
