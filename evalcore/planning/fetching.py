"""Download what a study needs, so that it can run without a network."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path

from evalcore.config.model_names import ADAPTER_CONFIG
from evalcore.config.run_type import run_type_of
from evalcore.config.study import Study
from evalcore.data.catalogue import CATALOGUE, HubSource
from evalcore.data.hub import missing_from_cache
from evalcore.data.sources import has_task
from evalcore.data.submission import TEST_SETS
from evalcore.data.user.config import HUB
from evalcore.errors import EvalcoreError, one_line
from evalcore.models import hub_files
from evalcore.planning.checkpoints import parse_hub_id
from evalcore.planning.plan import Plan
from evalcore.planning.probing import download_model_files
from evalcore.system.hub_errors import describe_download_error, is_broken_download, retry_download
from evalcore.system.paths import expand_home
from evalcore.system.processes import in_subprocess


def fetch(plan: Plan) -> None:
    """Download a plan's models.

    Planning has already downloaded its data, but may have skipped cached or large models.
    """
    resolved = plan.resolved
    for part in dict.fromkeys(part for part in resolved.sources if part.is_on_hub and not part.is_tokenizer):
        try:
            retry_download(partial(hub_files.download_weights, part.source, part.revision))
        except Exception as error:
            cause = describe_download_error(error) if is_broken_download(error) else one_line(error)
            raise EvalcoreError(f"Cannot fetch the model '{part.source}': {cause}") from error
    models = {
        resolved.checkpoint(cell): cell.model for cell in resolved.cells(plan.study) if cell.run_type.uses_transformer
    }
    download_model_files(models, plan.machine)


def still_to_download(study: Study, data_dir: str | None) -> list[str]:
    """List what is missing from the caches. This works offline."""
    models = study.models
    tokenizers = study.values_of("tokenizer")
    found = []
    for name in dict.fromkeys([*models, *map(_base_of, models), *tokenizers]):
        if name and run_type_of(name).uses_transformer:
            on_hub = parse_hub_id(name)
            if on_hub:
                unneeded = {"weights"} if name in tokenizers and name not in models else set()
                unneeded |= {"tokenizer"} if tokenizers and name not in tokenizers else set()
                parts = [part for part in hub_files.missing_from_cache(*on_hub) if part not in unneeded]
                if parts:
                    found.append(f"{name} ({', '.join(parts)})")
    if any(run_type_of(model).has_predictions for model in models):
        data_sets = _data_sets(study, data_dir)
        if data_sets:
            offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
            lacking = in_subprocess(missing_from_cache, variables=offline)(data_sets)
            names = (":".join(filter(None, [source.repository, source.config])) for source in lacking)
            found += [f"the data set {name}" for name in dict.fromkeys(names)]
    return found


def _base_of(model: str) -> str:
    """Return the base model of a local or cached adapter. Any fault in it is left for the launch check to report."""
    with suppress(EvalcoreError, OSError, ValueError, KeyError, TypeError):
        on_hub = parse_hub_id(model)
        config = hub_files.find_cached_file(*on_hub, ADAPTER_CONFIG) if on_hub else expand_home(model) / ADAPTER_CONFIG
        if config and not (config.parent / "config.json").exists():
            return str(json.loads(config.read_bytes())["base_model_name_or_path"])
    return ""


def _data_sets(study: Study, data_dir: str | None) -> list[HubSource]:
    """Return each hub data set that the study needs."""
    found: list[HubSource] = []
    for task in study.trained_tasks:
        if task in study.data and study.data[task].train.startswith(HUB):
            repository, _, config = study.data[task].train.removeprefix(HUB).partition(":")
            found.append(HubSource(repository, config or None))
        elif task in CATALOGUE and (hub := CATALOGUE[task].hub):
            if not (data_dir and has_task(CATALOGUE[task], Path(data_dir))):
                found.append(hub)
            for test_set in TEST_SETS.values() if any(study.values_of("predict_test")) else ():
                if test_set.task == task and not (data_dir and Path(data_dir, test_set.file).exists()):
                    found.append(HubSource(hub.repository, test_set.hub[0]))
    return found
