"""Resolve a model's name, as the user wrote it, to one fixed revision."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from evalcore.config.model_folders import is_model_folder, is_pattern, matching_folders
from evalcore.config.model_names import ADAPTER_CONFIG, TFIDF
from evalcore.config.study import Study
from evalcore.errors import EvalcoreError, Message, one_line
from evalcore.pretraining.config import checkpoint_folder, split_pretrained
from evalcore.runs.checkpoint import (
    LINEAR_MODEL,
    TRUST_VARIABLE,
    WEIGHT_PATTERNS,
    Checkpoint,
    folder_revision,
    other_files_digest,
    tokenizer_files,
)
from evalcore.store import pretrainings
from evalcore.store.workspace import Workspace
from evalcore.system.hub_errors import describe_download_error, hub_status, is_broken_download
from evalcore.system.paths import HUB_NAME, expand_home, is_allowed, is_restricted, require_allowed

_HUB_ID = re.compile(rf"({HUB_NAME})(?:@(\S+))?", re.ASCII)
_MAX_ADAPTER_DEPTH = 4
_GATED = "it is gated. Accept its terms on the hub, and sign in with `hf auth login`."
_NOT_FETCHED = "it is not downloaded, and HF_HUB_OFFLINE is set. Run `evalcore fetch` where there is a network."


def resolve_model(workspace: Workspace, model: str) -> Checkpoint:
    """Resolve a hub id, a folder, or one of the workspace's pre-trained models."""
    if model == TFIDF:
        return LINEAR_MODEL
    try:
        named = split_pretrained(model)
        if named:
            stored = pretrainings.find(workspace, named[0])
            step = named[1]
            if not stored.steps:
                raise EvalcoreError(f"its pre-training is {stored.status}, not done.")
            if step not in (None, *stored.steps):
                raise EvalcoreError(f"it has checkpoints at the steps {', '.join(map(str, stored.steps))}.")
            return resolve_checkpoint(
                str(stored.folder / checkpoint_folder(stored.steps[-1] if step is None else step))
            )
        return resolve_checkpoint(model)
    except (EvalcoreError, OSError) as error:
        raise EvalcoreError(Message("Cannot use the model '{}': {}", model, error)) from error


def parse_hub_id(name: str) -> tuple[str, str | None] | None:
    """Return a hub id's repository and revision. None if it is not a hub id, or is also a local folder."""
    on_hub = _HUB_ID.fullmatch(name)
    return (on_hub[1], on_hub[2]) if on_hub and not expand_home(name).is_dir() else None


def resolve_checkpoint(model: str, depth: int = 0) -> Checkpoint:
    """Resolve a hub id or a folder.

    `depth` counts the adapters above it. Errors continue a sentence about the model.
    """
    folder = expand_home(model)
    on_hub = _HUB_ID.fullmatch(model)
    if on_hub and not is_allowed(folder) and not folder.exists():
        return _from_hub(on_hub[1], on_hub[2], depth)
    if is_model_folder(require_allowed_model(folder)):
        return _from_folder(folder, depth)
    if folder.exists():
        try:
            if on_hub:
                return _from_hub(on_hub[1], on_hub[2], depth)
        except EvalcoreError:
            pass
        steps = [path.parent.name for path in folder.glob("checkpoint-*/*config.json")]
        hint = f" It has checkpoints: name one, such as {min(steps)}, or all as checkpoint-*." if steps else ""
        raise EvalcoreError(f"there is no config.json in it. Name the folder that save_pretrained wrote.{hint}")
    if not on_hub:
        raise EvalcoreError("there is no such folder, and it is not a hub id such as google-bert/bert-base-cased.")
    return _from_hub(on_hub[1], on_hub[2], depth)


def _from_folder(folder: Path, depth: int) -> Checkpoint:
    found = local_checkpoint(folder)
    has_adapter = (folder / ADAPTER_CONFIG).is_file()
    base = None
    tokenizer = None
    if not ((folder / "config.json").is_file() and any(any(folder.glob(pattern)) for pattern in WEIGHT_PATTERNS)):
        if not has_adapter:
            raise EvalcoreError("the folder has no model.safetensors or pytorch_model.bin.")
        base = _base_of(folder / ADAPTER_CONFIG, depth, folder.resolve().parents)
    if not tokenizer_files(folder):
        parent = folder.resolve().parent  # Trainer's output folder
        has_one = is_allowed(parent) and any(path.name.startswith("tokenizer") for path in tokenizer_files(parent))
        tokenizer = resolve_tokenizer(str(parent)) if has_one else base
    return found.model_copy(update={"has_adapter": has_adapter, "base": base, "tokenizer": tokenizer})


def _base_of(config: Path, depth: int, homes: Iterable[Path] = ()) -> Checkpoint:
    """Resolve an adapter's base model. A relative path is tried in `homes`, where its training may have run."""
    try:
        fields = json.loads(config.read_bytes())
        name = fields["base_model_name_or_path"] + ""
        revision = fields.get("revision")
    except (ValueError, KeyError, TypeError) as error:
        raise EvalcoreError(f"its {ADAPTER_CONFIG} does not name a base model.") from error
    if depth >= _MAX_ADAPTER_DEPTH:
        raise EvalcoreError("its adapters name each other as their base.")
    beside = (str(home / name) for home in homes if is_allowed(home / name) and is_model_folder(home / name))
    try:
        return resolve_checkpoint(next(beside, f"{name}@{revision}" if revision else name), depth + 1)
    except EvalcoreError as error:
        raise EvalcoreError(Message("it is an adapter for '{}', and {}", name, error)) from error


def resolve_tokenizer(name: str) -> Checkpoint:
    folder = expand_home(name)
    on_hub = _HUB_ID.fullmatch(name)
    try:
        if on_hub and not (is_allowed(folder) and folder.is_dir()):
            commit = _hub_file(on_hub[1], on_hub[2], "tokenizer_config.json", "config.json").parent.name
            return Checkpoint(source=on_hub[1], revision=commit, local=False, trusted=_trusts(), is_tokenizer=True)
        if not [require_allowed(path) for path in tokenizer_files(require_allowed(folder))]:
            raise EvalcoreError("it is neither a hub id nor a folder with a tokenizer's files.")
        return local_checkpoint(folder, is_tokenizer=True)
    except (EvalcoreError, OSError) as error:
        raise EvalcoreError(Message("Cannot use the tokenizer '{}': {}", name, error)) from error


def with_patterns_expanded(study: Study) -> Study:
    """Replace a model such as `out/checkpoint-*` by the matching folders, in the order of their steps."""
    if not any(is_pattern(model) for recipe in study.recipes for model in recipe.models):
        return study
    recipes = []
    for recipe in study.recipes:
        models = []
        for model in recipe.models:
            found = list(map(str, matching_folders(model))) if is_pattern(model) else [model]
            if not found:
                raise EvalcoreError(f"Cannot use the model '{model}': no folder with a config.json matches it.")
            models += found
        recipes.append(recipe.model_dump() | {"model": models})
    return study.changed(recipes=recipes)


def require_allowed_model(folder: Path) -> Path:
    """Check every file of a model folder. A link in it, or a shard that its index names, may point elsewhere."""
    if not is_restricted():
        return folder
    for path in [*require_allowed(folder).glob("*"), *folder.glob("*/*")]:
        require_allowed(path)
        if path.name.endswith(".index.json"):
            # Loading will refuse a damaged index.
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
                for shard in set(json.loads(path.read_bytes())["weight_map"].values()):
                    require_allowed(folder / shard)
    return folder


def local_checkpoint(folder: Path, is_tokenizer: bool = False) -> Checkpoint:
    return Checkpoint(
        source=str(folder.resolve()),
        revision=folder_revision(folder, is_tokenizer),
        other_files_digest=other_files_digest(folder),
        local=True,
        trusted=_trusts(),
        is_tokenizer=is_tokenizer,
    )


def _trusts() -> bool:
    return os.environ.get(TRUST_VARIABLE) == "1"


def _hub_file(repository: str, revision: str | None, name: str, *others: str) -> Path:
    """Download the first of these files that exists. The name of its folder is the commit."""
    import huggingface_hub as hub  # It is slow to import, and a stored study does not need it.
    from huggingface_hub import errors

    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except errors.GatedRepoError as error:
        raise EvalcoreError(_GATED) from error
    except errors.RevisionNotFoundError as error:
        raise EvalcoreError(f"the hub has no revision '{revision}' of it.") from error
    except errors.RemoteEntryNotFoundError as error:
        if others:
            return _hub_file(repository, revision, *others)
        raise EvalcoreError("it has no config.json, so it is not a transformers model.") from error
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, errors.HFValidationError) as error:
        if hub.is_offline_mode():
            if others:
                return _hub_file(repository, revision, *others)
            raise EvalcoreError(_NOT_FETCHED) from error
        if hub_status(error) and is_broken_download(error):
            raise EvalcoreError(f"its download failed. {describe_download_error(error)}") from error
        raise EvalcoreError(
            "it is not a folder, and the hub did not deliver it. Check the spelling and the connection; for a "
            f"private model, sign in with `hf auth login`. ({one_line(error.__cause__ or error)[:160]})"
        ) from error


def _from_hub(repository: str, revision: str | None, depth: int) -> Checkpoint:
    import huggingface_hub as hub

    from evalcore.models import hub_files

    commit = _hub_file(repository, revision, "config.json", ADAPTER_CONFIG).parent.name

    def has_any(*files: str) -> bool:
        if hub_files.find_cached_file(repository, commit, *files):
            return True
        try:
            return not hub.is_offline_mode() and any(hub_files.hub_has_file(repository, commit, file) for file in files)
        except Exception as error:
            cause = (
                _GATED
                if hub_status(error) in (401, 403)
                else f"the download of its weights failed. {describe_download_error(error)}"
            )
            raise EvalcoreError(cause) from error

    found = Checkpoint(source=repository, revision=commit, local=False, trusted=_trusts())
    if has_any(*hub_files.WEIGHT_FILES):
        return found
    if not has_any(ADAPTER_CONFIG):
        no_weights = "the hub has no PyTorch weights for it (model.safetensors or pytorch_model.bin)."
        raise EvalcoreError(_NOT_FETCHED if hub.is_offline_mode() else no_weights)
    base = _base_of(_hub_file(repository, commit, ADAPTER_CONFIG), depth)
    tokenizer = None if has_any("tokenizer_config.json") else base
    return found.model_copy(update={"has_adapter": True, "base": base, "tokenizer": tokenizer})
