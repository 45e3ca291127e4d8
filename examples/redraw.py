from torch import nn

import evalcore


class Redraw(evalcore.Method):
    """Draws the top layers of a BERT-like encoder anew before fine-tuning (Zhang et al. 2021)."""

    layers: int = 1
    """How many, counted from the top."""

    def edit(self, model: nn.Module) -> None:
        stack = model.base_model.encoder.layer
        if not 0 <= self.layers <= len(stack):
            raise ValueError(f"The model has {len(stack)} layers, and cannot give {self.layers}.")
        for module in stack[len(stack) - self.layers :].modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=model.config.initializer_range)
                nn.init.zeros_(module.bias)
            elif isinstance(module, nn.LayerNorm):
                module.reset_parameters()
