"""What a pre-training learns: a decoder the next token, and an encoder the masked ones."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from evalcore.models.batch import to_device
from evalcore.models.inputs import Inputs
from evalcore.models.language_model import LanguageModel
from evalcore.models.network import Network
from evalcore.pretraining.config import PretrainSpec
from evalcore.pretraining.training.masked import MaskedLanguageModel, MaskedWindows, save_adapted
from evalcore.pretraining.training.tokens import TokenFile
from evalcore.training.batches import evaluating
from evalcore.training.devices import DeviceSetup

HELDOUT_TOKENS = 32_768
"""Perplexity is measured on evenly spaced held-out windows, up to this many tokens."""
_TOKENS_AT_ONCE = 2048


class Objective:
    network: Network
    inputs: Inputs
    train: TokenFile
    heldout: TokenFile

    def __init__(self, spec: PretrainSpec) -> None:
        self._spec = spec
        self._context = spec.settings.size_setting("context")

    def items(self, windows: np.ndarray) -> np.ndarray:
        """Return the items of `inputs` that these training windows are."""
        return windows

    def perplexity(self, compute: DeviceSetup) -> float:
        """It is in fp32, so that it matches what the saved checkpoint gives."""
        count = min(self.heldout.windows, max(HELDOUT_TOKENS // self._context, 1))
        at_once = compute.micro_batch_size(max(_TOKENS_AT_ONCE // self._context, 1))
        with evaluating(self.network):
            losses = self._heldout_losses(np.arange(count) * self.heldout.windows // count, at_once)
        return float(torch.cat(losses).double().mean().exp().clamp(max=1e30))

    def _heldout_losses(self, windows: np.ndarray, at_once: int) -> list[torch.Tensor]:
        """Return the loss of each predicted token, in parts."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        self.network.model.save_pretrained(folder)
        self.network.tokenizer.save_pretrained(folder)


class NextTokens(Objective):
    def __init__(self, spec: PretrainSpec, model: Any, tokenizer: Any, corpus: Path) -> None:
        super().__init__(spec)
        self.train, self.heldout = (TokenFile(corpus / f"{name}.bin", self._context) for name in ("train", "heldout"))
        self.inputs = self.train
        self.network = LanguageModel(model, tokenizer)
        self.network.vocabulary.check()

    def _heldout_losses(self, windows: np.ndarray, at_once: int) -> list[torch.Tensor]:
        """A window's first token has no context, and is not scored."""
        losses = []
        for batch in torch.from_numpy(self.heldout.read(windows)).split(at_once):
            ids = batch.to(self.network.device)
            states = self.network.model.base_model(input_ids=ids, use_cache=False).last_hidden_state
            logs = self.network.vocabulary.log_probabilities(states[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
            losses.append(-logs.cpu())
        return losses


class MaskedTokens(Objective):
    inputs: MaskedWindows

    def __init__(self, spec: PretrainSpec, model: Any, tokenizer: Any, corpus: Path) -> None:
        super().__init__(spec)
        per_step = spec.settings.tokens_per_step // self._context
        self.inputs = MaskedWindows(corpus / "train.bin", self._context, tokenizer, per_step)
        self._heldout = MaskedWindows(corpus / "heldout.bin", self._context, tokenizer, 0)
        self.train = self.inputs.file
        self.heldout = self._heldout.file
        self.network = MaskedLanguageModel(model, tokenizer)

    def items(self, windows: np.ndarray) -> np.ndarray:
        return self.inputs.draw(windows)

    def _heldout_losses(self, windows: np.ndarray, at_once: int) -> list[torch.Tensor]:
        """The masks are the same at every step."""
        network = self.network
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            items = self._heldout.draw(windows)
        losses = []
        for part in np.split(items, range(at_once, len(items), at_once)):
            sequences = self._heldout.sequences(part)
            batch = network.collate(sequences)
            batch.arrays.update(network.loss_arrays(sequences, part, batch))
            (batch,) = to_device([batch], network.device)
            losses.append(functional.cross_entropy(network(batch).logits, batch["targets"], reduction="none").cpu())
        return losses

    def save(self, folder: Path) -> None:
        assert self._spec.source is not None
        save_adapted(self.network.model, self._spec.source, folder)
        self.network.tokenizer.save_pretrained(folder)
