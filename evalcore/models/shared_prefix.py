"""Run the tokens that sequences start with only once, and reuse their keys and values.

A prompt repeats itself at two levels. Its examples are the same in every row, and a row's text is the same for each of
its answers. Stock transformers' cache serves both. Sequences are padded on the right, where no real token sees it.
"""

import copy
import logging
from typing import Any

import torch
from torch import Tensor

from evalcore.errors import one_line
from evalcore.models.device_trials import require_close
from evalcore.system.device_errors import is_device_fault

_TOLERANCE = 1e-4
_HALF_TOLERANCE = 0.03
log = logging.getLogger(__name__)


class SharedPrefix:
    """Gives a decoder's last states for sequences that start with `ids`."""

    def __init__(self, model: Any, ids: list[int]) -> None:
        self._decoder = model.base_model
        self.ids = ids
        self._cache: Any = None
        self._works: bool | None = None

    @property
    def may_work(self) -> bool:
        return self._works is not False

    def last_states(self, ids: Tensor, lengths: Tensor, shared_by: int, first_needed: Tensor) -> Tensor | None:
        """Return [sequences, length, width] states, or None if these sequences need the stock pass.

        Args:
            ids: The [sequences, length] tokens.
            lengths: The [sequences] numbers of real tokens.
            shared_by: How many sequences in a row have the same tokens before `first_needed`.
            first_needed: The [sequences] first positions whose states are read. Earlier ones are left at 0.
        """
        size = len(self.ids)
        start = int(first_needed.min())
        if not self.may_work or start < size or not (size or shared_by > 1):
            return None
        # A sequence that was cut to `max_length` has lost its first tokens.
        by_row = ids[:, :start].unflatten(0, (-1, shared_by))
        if (ids[:, :size] != ids.new_tensor(self.ids)).any() or (by_row != by_row[:, :1]).any():
            return None
        try:
            # A row's answers part where the batch's shortest text ends. Rows come sorted, so that wastes little.
            states = self._with_cache(ids, shared_by, start if shared_by > 1 else size)
            if self._works is None:
                self._compare_with_stock(states[-1], ids[-1, : lengths[-1]], int(first_needed[-1]))
        except Exception as error:
            if is_device_fault(error):
                raise
            log.info("The prompt's keys and values are not reused. %s", one_line(error))
            self._works = False
            return None
        self._works = True
        return states

    def _compare_with_stock(self, states: Tensor, ids: Tensor, first_needed: int) -> None:
        expected = self._decoder(input_ids=ids[None], use_cache=False).last_hidden_state[0, first_needed:]
        tolerance = _HALF_TOLERANCE if torch.is_autocast_enabled(ids.device.type) else _TOLERANCE
        require_close("states", states[first_needed : len(ids)].float(), expected.float(), tolerance)

    def _with_cache(self, ids: Tensor, shared_by: int, start: int) -> Tensor:
        """Run the prefix, then each row up to `start`, and then the rest of each sequence."""
        size = len(self.ids)
        if size and self._cache is None:
            self._cache = self._decoder(input_ids=ids[:1, :size], use_cache=True).past_key_values

        cache = copy.deepcopy(self._cache)
        if cache is not None:
            cache.batch_repeat_interleave(len(ids) // shared_by)
        if start > size:
            texts = ids[::shared_by, size:start]
            cache = self._decoder(input_ids=texts, past_key_values=cache, use_cache=True).past_key_values
        if cache is not None and shared_by > 1:
            cache.batch_repeat_interleave(shared_by)
        rest = self._decoder(input_ids=ids[:, start:], past_key_values=cache, use_cache=True).last_hidden_state
        return torch.nn.functional.pad(rest, (0, 0, start, 0))
