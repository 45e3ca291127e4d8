"""From a model's name, as the user wrote it, to one fixed revision."""

import contextlib
import json
import os
import re
from pathlib import Path

from evalcore.errors import EvalcoreError, one_line
from evalcore.paths import HUB_NAME, allowed, expanded, is_allowed, is_confined
from evalcore.spec.checkpoint import TRUST_VARIABLE, WEIGHT_PATTERNS, Checkpoint, folder_revision
from evalcore.spec.pretraining import checkpoint_folder, split_pretrained
from evalcore.store import pretrainings
from evalcore.store.workspace import Workspace

_HUB_ID = re.compile(rf"({HUB_NAME})(?:@(\S+))?", re.ASCII)
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def resolve_in(workspace: Workspace, model: str) -> Checkpoint:
    """A hub id, a folder, or one of the workspace's own pre-trained models."""
    try:
        if named := split_pretrained(model):
            stored, step = pretrainings.find(workspace, named[0]), named[1]
            if not stored.steps:
                raise EvalcoreError(f"its pre-training is {stored.status}, not done.")
            if step not in (None, *stored.steps):
                raise EvalcoreError(f"it has checkpoints at the steps {', '.join(map(str, stored.steps))}.")
            return resolve(str(stored.folder / checkpoint_folder(stored.steps[-1] if step is None else step)))
        return resolve(model)
    except (EvalcoreError, OSError) as error:
        raise EvalcoreError(f"Cannot use the model '{model}': {error}") from error


def resolve(model: str) -> Checkpoint:
    """An error's message continues a sentence about the model."""
    folder = expanded(model)
    on_hub = _HUB_ID.fullmatch(model)
    if on_hub and not is_allowed(folder) and not folder.exists():
        return _from_hub(*on_hub.groups())
    if (allowed_model(folder) / "config.json").is_file():
        if not any(any(folder.glob(pattern)) for pattern in WEIGHT_PATTERNS):
            raise EvalcoreError("the folder has no model.safetensors or pytorch_model.bin.")
        return local_checkpoint(folder)
    if folder.exists():
        try:
            if on_hub:
                return _from_hub(*on_hub.groups())
        except EvalcoreError:
            pass
        raise EvalcoreError("there is no config.json in it. Name the folder that save_pretrained wrote.")
    if not on_hub:
        raise EvalcoreError("there is no such folder, and it is not a hub id such as google-bert/bert-base-cased.")
    return _from_hub(*on_hub.groups())


def allowed_model(folder: Path) -> Path:
    """A link in the folder, or a shard that its index names, may lead elsewhere."""
    if not is_confined():
        return folder
    for path in [*allowed(folder).glob("*"), *folder.glob("*/*")]:
        allowed(path)
        if path.name.endswith(".index.json"):
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):  # loading will refuse it
                for shard in set(json.loads(path.read_bytes())["weight_map"].values()):
                    allowed(folder / shard)
    return folder


def local_checkpoint(folder: Path) -> Checkpoint:
    return Checkpoint(source=str(folder.resolve()), revision=folder_revision(folder), local=True, trusted=_trusts())


def _trusts() -> bool:
    return os.environ.get(TRUST_VARIABLE) == "1"


def _from_hub(repository: str, revision: str | None) -> Checkpoint:
    import huggingface_hub as hub  # slow to import, and a stored study needs none of it
    from huggingface_hub import errors

    try:
        commit = Path(hub.hf_hub_download(repository, "config.json", revision=revision)).parent.name
    except errors.GatedRepoError as error:
        raise EvalcoreError("it is gated. Accept its terms on the hub, and sign in with `hf auth login`.") from error
    except errors.RevisionNotFoundError as error:
        raise EvalcoreError(f"the hub has no revision '{revision}' of it.") from error
    except errors.RemoteEntryNotFoundError as error:
        raise EvalcoreError("it has no config.json, so it is not a transformers model.") from error
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, errors.HFValidationError) as error:
        raise EvalcoreError(
            "it is not a folder, and the hub did not deliver it. Check the spelling and the connection; for a "
            f"private model, sign in with `hf auth login`. ({one_line(error.__cause__ or error)[:160]})"
        ) from error

    def has(file: str) -> bool:
        try:
            return hub.file_exists(repository, file, revision=commit)
        except errors.HfHubHTTPError:
            return False
        except Exception as error:
            raise EvalcoreError(f"its weights are not downloaded, and the hub is out of reach: {error}") from error

    cached = (hub.try_to_load_from_cache(repository, file, revision=commit) for file in _WEIGHT_FILES)
    if not any(isinstance(path, str) for path in cached) and not any(map(has, _WEIGHT_FILES)):
        raise EvalcoreError("the hub has no PyTorch weights for it (model.safetensors or pytorch_model.bin).")
    return Checkpoint(source=repository, revision=commit, local=False, trusted=_trusts())
