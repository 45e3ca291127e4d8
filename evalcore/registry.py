"""From a name to a component. A built-in kind or method is registered by its line here."""

from importlib import import_module
from typing import Any

METHODS = {
    "istar": "evalcore.methods.istar:IStar",
    "cosreg": "evalcore.methods.cosreg:CosReg",
    "aux_lm": "evalcore.methods.aux_lm:AuxiliaryLM",
}


def built_in(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(module), name)
