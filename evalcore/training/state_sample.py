"""Take a sample of a network's hidden states, always of the same rows and tokens."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evalcore.data.kind import kind_of
from evalcore.data.sampling import fixed_permutation, sampling_order
from evalcore.models.batch import to_device
from evalcore.models.packed.packing import layer_stack
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.spec import RunSpec
from evalcore.training.batches import batches_by_length, evaluating
from evalcore.training.devices import DeviceSetup

ROWS = 2000
"""From this many pooled states, IsoScore and effective rank are within 5% of their values on many more."""
FEWEST_ROWS = 200
TOKEN_ROWS = 500
"""The tokens come from this many of the rows. Those of one text are alike, so each should give only a few."""
TOKENS = 4000
_STATES_AT_ONCE = 2**24
"""How many values of hidden states one batch may give, over all layers. A large model then takes smaller batches."""


@dataclass(frozen=True)
class SampledStates:
    tokens: Tensor
    """[layers, points, width], in random order and on the host. At 8 billion weights they would take 2 GB of a GPU."""
    pooled: Tensor
    """The same, for the items that were run, in their order."""
    logits: dict[int, np.ndarray]
    """By row of the main split."""


class StateSample:
    """The rows of the main split whose states are measured. They are in random order, the same for every run."""

    def __init__(self, network: TaskNetwork, spec: RunSpec, compute: DeviceSetup) -> None:
        self._network = network
        self._compute = compute
        kind = kind_of(spec.data.task)
        split = spec.data.read(spec.data.task.main_split)
        # Where the head reads every token, nothing is pooled. A prompt's rows are long, and share most of their text.
        needs_many = not kind.has_windows and not spec.training.prompt
        count = min(max(spec.training.max_eval_rows or ROWS, FEWEST_ROWS), ROWS) if needs_many else FEWEST_ROWS
        self.rows = split.iloc[sampling_order(split)[: count // kind.sequences_per_example]]
        self.inputs = inputs = network.encode(self.rows, spec.training)
        self.row_of_item = self.rows.index.to_numpy()[inputs.row_of_item]
        self.token_items = int(np.searchsorted(inputs.row_of_item, TOKEN_ROWS // kind.sequences_per_example))
        """How many of the first items give tokens."""

        # Each of their tokens has a fixed random rank. Those with the lowest ranks are the sample, in that order.
        self._first_token = np.cumsum(inputs.lengths) - inputs.lengths
        ranked = int(inputs.lengths[: self.token_items].sum())
        self._rank = np.r_[fixed_permutation(ranked), np.full(inputs.lengths.sum() - ranked, TOKENS)]
        self._token_count = min(ranked, TOKENS)

    def token_origins(self, count: int) -> dict[str, np.ndarray]:
        """Return the `rows`, `positions` and `token_ids` of the first sampled tokens."""
        places = np.argsort(self._rank, kind="stable")[: min(count, self._token_count)]
        items = np.searchsorted(self._first_token, places, side="right") - 1
        ids = np.concatenate([sequence.ids for item in range(self.token_items) for sequence in self.inputs.item(item)])
        return {
            "rows": self.row_of_item[items],
            "positions": places - self._first_token[items],
            "token_ids": ids[places],
        }

    def run(self, item_count: int, after_batch: Callable[[], None]) -> SampledStates:
        """Run the first items through the network, in fp32, because half precision would blur near neighbours."""
        network = self._network
        inputs = self.inputs
        pools_the_mean = network.head.pooling == "mean"
        tokens = pooled = torch.empty(0)
        logits: dict[int, np.ndarray] = {}
        for batch in batches_by_length(inputs.lengths, self._tokens_at_once(), np.arange(item_count)):
            items = [inputs.item(index) for index in batch]
            sequences = [sequence for item in items for sequence in item]
            lengths = np.array([len(sequence.ids) for sequence in sequences])
            ranks = np.concatenate([self._rank[self._first_token[i] :][: inputs.lengths[i]] for i in batch])
            sampled = [np.flatnonzero(part < TOKENS) for part in np.split(ranks, np.cumsum(lengths)[:-1])]

            also_read = None if pools_the_mean else sampled
            (collated,) = to_device([network.collate(sequences, also_read=also_read)], network.device)
            with evaluating(network):
                output = network(collated, with_states=True)
            if not kind_of(network.task).has_windows:
                logits |= zip(self.row_of_item[batch].tolist(), output.logits.cpu().numpy(), strict=True)

            # An item's pooled state is that of its first sequence: the mean of some of its tokens, or just one.
            first = np.cumsum([0] + [len(item) for item in items[:-1]])
            counts = lengths[first] if pools_the_mean else np.ones(len(first), int)
            starts = collated.starts[first] + (0 if pools_the_mean else network.pooled_position % lengths[first])
            of_pooled = np.concatenate(
                [np.arange(start, start + count) for start, count in zip(starts, counts, strict=True)]
            )
            of_tokens = np.concatenate([start + places for start, places in zip(collated.starts, sampled, strict=True)])
            index = torch.from_numpy(np.r_[of_tokens, of_pooled]).to(network.device)
            if not len(tokens):
                shape = len(output.states), output.states[0].shape[1]
                tokens, pooled = (torch.empty(shape[0], count, shape[1]) for count in (self._token_count, item_count))
            for layer, states in enumerate(output.states):
                chosen = states.index_select(0, index).cpu().float()
                tokens[layer, torch.from_numpy(ranks[ranks < TOKENS])] = chosen[: len(of_tokens)]
                sums = np.add.reduceat(chosen[len(of_tokens) :].numpy(), np.cumsum(counts) - counts)
                pooled[layer, torch.from_numpy(batch)] = torch.from_numpy(sums / counts[:, None].astype(np.float32))
            del output, states  # Otherwise they would stay through the next batch.
            after_batch()
        return SampledStates(tokens, pooled, logits)

    def _tokens_at_once(self) -> int:
        model = self._network.model
        values_per_token = len(layer_stack(model)) * model.get_input_embeddings().weight.shape[1]
        # A checkpointed step keeps one state for each layer, as this does, but in half precision.
        tokens = self._compute.scoring_tokens // (2 if self._compute.gradient_checkpointing else 1)
        return min(tokens, _STATES_AT_ONCE // values_per_token)
