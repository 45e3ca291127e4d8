"""Everything before the first step: the tokenizer, the token files and the untrained model."""

import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from evalcore.config.training import Training
from evalcore.models.cleaning import CONFIG_KEY, Cleaning
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.lstm import LstmConfig
from evalcore.models.starting import starting_model
from evalcore.pretraining.config import PretrainSpec
from evalcore.pretraining.training.masked import masked_model, special_tokens_around
from evalcore.pretraining.training.tokens import TokenFile, learn_tokenizer, shuffle_sentences, write_tokens
from evalcore.runs.context import Progress, Report
from evalcore.system.disk import publish_folder


def cleaning_for(spec: PretrainSpec) -> Cleaning:
    """Return the text cleaning. A model that continues training keeps the cleaning that it had."""
    if spec.source and spec.settings.start_from:
        config = load_config(spec.source)
        if hasattr(config, CONFIG_KEY):
            return Cleaning.of(config)
    return Cleaning(spec.settings.clean, spec.settings.split_words)


def prepare_corpus(spec: PretrainSpec, folder: Path, report: Report) -> None:
    """Write the tokenizer and the token files into `folder`, unless an earlier attempt has."""
    if folder.exists():
        return
    settings = spec.settings
    paths = [Path(file.path) for file in spec.files]
    cleaning = cleaning_for(spec)
    scratch = folder.with_suffix(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    _verify(spec)
    report(Progress("learning the tokenizer", 0))
    if spec.source:
        tokenizer = load_tokenizer(spec.source)
    else:
        tokenizer = learn_tokenizer(paths, settings.holdout, cleaning, settings.size_setting("vocabulary"))
    read = 0
    total = sum(file.size for file in spec.files)

    def advance(characters: int) -> None:
        nonlocal read
        read += characters
        report(Progress(f"tokenising the corpus ({read / total:.0%})", 0))

    closing = special_tokens_around(tokenizer)[1] if spec.is_masked else None
    write_tokens(paths, settings.holdout, cleaning, tokenizer, scratch, advance, closing)
    if settings.order == "shuffled":
        shuffle_sentences(scratch, settings.seed)
    _verify(spec)
    tokenizer.save_pretrained(scratch)
    publish_folder(scratch, folder)


def _verify(spec: PretrainSpec) -> None:
    for file in spec.files:
        file.verify()
    if spec.source:
        spec.source.verify()


def initial_model(spec: PretrainSpec, tokenizer: Any) -> Any:
    settings = spec.settings
    if spec.source and spec.is_masked:
        return masked_model(spec.source, settings.seed)
    causal = transformers.AutoModelForCausalLM
    if spec.source and settings.start_from:
        config = copy.deepcopy(load_config(spec.source))
        model = starting_model(spec.source, causal, config, Training(), seed=0, needs_head=True)
        model.config.has_score_head = False
    else:
        shape = {
            "vocab_size": len(tokenizer),
            "hidden_size": settings.size_setting("width"),
            "num_hidden_layers": settings.size_setting("layers"),
            "max_position_embeddings": settings.size_setting("context"),
            "bos_token_id": tokenizer.bos_token_id,
            "eos_token_id": tokenizer.eos_token_id,
        }
        is_lstm = settings.architecture == "lstm"
        # GPT-2's blocks are GPT-1's with the norm moved to the front. They train at higher rates without diverging.
        config = (
            LstmConfig(**shape)
            if is_lstm
            else transformers.GPT2Config(
                n_head=settings.size_setting("heads"), activation_function="gelu_pytorch_tanh", **shape
            )
        )
        torch.manual_seed(settings.seed)
        model = causal.from_config(config, dtype=torch.float32, trust_remote_code=False)
    cleaning_for(spec).record(model.config)
    return model


def try_corpus(spec: PretrainSpec) -> None:
    """Raise if the corpus is too small to train on. Only tokenising it as the job would can tell."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "corpus"
        prepare_corpus(spec, folder, lambda progress: None)
        for name in ("train", "heldout"):
            TokenFile(folder / f"{name}.bin", spec.settings.size_setting("context"))
