"""Set up the methods of one run."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from evalcore.config.method import Method
from evalcore.config.method_info import built_in_method
from evalcore.errors import EvalcoreError, Message, unused_name
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.frozen import FP32, train_in_fp32
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.plugins.loading import load_user_code
from evalcore.runs.code import CopiedPath, replace_paths
from evalcore.runs.files import WEIGHTS_FOLDER
from evalcore.runs.spec import RunSpec
from evalcore.training.devices import DeviceSetup
from evalcore.training.rng import isolated_rng
from evalcore.training.step import Workload

_ADAM = ("adam_beta1", "adam_beta2", "adam_epsilon")


def build_methods(spec: RunSpec) -> dict[str, Method]:
    """Build the methods, by the name of their curve and saved state. A user's method goes by its class's name."""
    methods: dict[str, Method] = {}
    root = spec.data.root
    copies = {}
    for path, file in spec.files.items():
        if not file.is_intact(root):
            raise EvalcoreError(
                f"The copy of {path} in {root / file.fingerprint} has changed. A method may only read the files that "
                "its settings name. Remove that folder, and launch again."
            )
        copies[path] = CopiedPath(file.copy_in(root))
    for method_name, setting in spec.training.run_references:
        assert spec.source_folder is not None
        copies[spec.training.methods[method_name][setting]] = CopiedPath(spec.source_folder / WEIGHTS_FOLDER)
    for name, values in spec.training.methods.items():
        code = spec.methods.get(name)
        if code:
            with isolated_rng(torch.device("cpu"), spec.seed, code.name):
                method = load_user_code(code, root).create(replace_paths(code.info.checked(name, values), copies))
            if not method.has("applies") or method.applies(spec.training, inspect_checkpoint(spec.model)):
                methods[unused_name(code.name, [*methods, *spec.training.valid_names(), "step", "epoch", "loss"])] = (
                    method
                )
        else:
            methods[name] = built_in_method(name).create(values)
    for hook in ("loss", "optimizer"):
        having = [name for name, method in methods.items() if method.has(hook)]
        if len(having) > 1:
            raise EvalcoreError(f"{' and '.join(having)} each bring their own {hook}, and a run has only one.")
    idle = [name for name in _ADAM if name in spec.training.identity()]
    if idle and any(method.has("optimizer") for method in methods.values()):
        raise EvalcoreError(f"{idle[0]} is for AdamW, which a method replaces here.")
    return methods


def prepare_work(spec: RunSpec, network: Network, inputs: Inputs, compute: DeviceSetup) -> Workload:
    """Let the methods edit the model, and return everything that training needs."""
    methods = build_methods(spec)
    may_pack = network.may_pack
    for name, method in methods.items():
        if method.needs_language_model and not hasattr(network, "vocabulary"):
            raise EvalcoreError(f"{name} needs a language model, and this one is an encoder.")
        before = _modules(network.model)
        with isolated_rng(compute.device, spec.seed, name, "edit"):
            returned = method.edit(network.model)  # type: ignore[func-returns-value]
            given = list(method.parameters())
        if returned is not None and returned is not network.model:
            raise EvalcoreError(f"{name}.edit returns another model. It must change the one that it gets, in place.")
        if _modules(network.model) != before:
            may_pack &= method.supports_packing
            if spec.training.keep_weights and not method.has("before_save"):
                raise EvalcoreError(
                    Message("{} changes the model's modules, so {keep_weights} needs its before_save hook.", name)
                )
        if not all(isinstance(parameter, nn.Parameter) for parameter in given):
            raise EvalcoreError(f"{name}.parameters must give instances of nn.Parameter.")
        known = set(network.parameters())
        new = [parameter for parameter in given if parameter not in known]
        if new:
            network.add_module(f"parameters_of_{name}", nn.ParameterList(new))
    train_in_fp32(network)
    network.move_to(compute.device)
    architecture = spec.model.identity + (spec.training.pooling or "")
    if any(method.has("edit") for method in methods.values()):
        edits = [architecture, spec.training.methods, [code.identity for code in spec.methods.values()]]
        architecture = hashlib.sha256(repr(edits).encode()).hexdigest()
    if network.weight_format != FP32:
        architecture = hashlib.sha256(repr([architecture, network.weight_format]).encode()).hexdigest()
    return Workload(architecture, network, inputs, spec.training, compute, methods, spec.seed, may_pack)


def _modules(model: nn.Module) -> dict[str, Any]:
    """Summarise a model's modules and hooks, to detect whether a method changed them."""
    return {
        name: (type(module), vars(module).get("forward"), len(module._forward_hooks), len(module._forward_pre_hooks))
        for name, module in model.named_modules()
    }


@contextmanager
def around_scoring(work: Workload) -> Iterator[None]:
    with ExitStack() as hooks:
        for name, method in work.methods_with("around_scoring").items():
            entered = method.around_scoring()
            if not inspect.isgenerator(entered):
                raise EvalcoreError(f"{name}.around_scoring must have one `yield`, at which the model is scored.")
            with isolated_rng(work.compute.device, work.seed, name, "around_scoring"):
                hooks.enter_context(contextmanager(partial(iter, entered))())
        yield


def trained_parameters(work: Workload) -> set[nn.Parameter]:
    """Return the parameters that are currently being trained."""
    found = {parameter for parameter in work.network.parameters() if parameter.requires_grad}
    output_layer = work.network.model.get_output_embeddings()
    if output_layer is not None and not any(method.needs_language_model for method in work.methods.values()):
        found -= set(output_layer.parameters()) - set(work.network.model.get_input_embeddings().parameters())
    return found
