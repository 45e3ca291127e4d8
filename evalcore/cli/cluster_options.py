"""The options that say where runs go, for every command that has them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalcore.cli.common import Ray
from evalcore.errors import EvalcoreError

if TYPE_CHECKING:
    from evalcore.config.cluster import Cluster


def _options(
    ray: Ray = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit Slurm jobs, with the options below.")] = False,
    partition: str | None = None,
    account: str | None = None,
    qos: str | None = None,
    constraint: str | None = None,
    reservation: str | None = None,
    gpus: Annotated[int | None, typer.Option(help="For each job. Default: 1.")] = None,
    gpu_type: Annotated[
        str | None, typer.Option(help="The type of GPU, as the cluster names it, such as a100.")
    ] = None,
    cpus: Annotated[int | None, typer.Option(help="For each job. Default: 4.")] = None,
    memory: Annotated[int | None, typer.Option(help="GB for each job. Default: the cluster's.")] = None,
    time: Annotated[
        str | None, typer.Option(help="The time limit: minutes, or as in 4:00:00, which is the default.")
    ] = None,
    max_jobs: Annotated[int | None, typer.Option(help="Submitted at once. Default: 8.")] = None,
    setup: Annotated[list[str] | None, typer.Option(help="A shell line that each job runs first. Repeatable.")] = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(help="Any other option, as in --sbatch=--exclude=n1. Repeatable.")
    ] = None,
) -> None:
    """Declare the options. Only this signature is used."""


def _cluster(ray: str | None, slurm: bool, **options: Any) -> "Cluster":
    from evalcore.config.cluster import Cluster

    given = {name: value for name, value in options.items() if value is not None}
    if given and not slurm:
        raise EvalcoreError(f"--{next(iter(given)).replace('_', '-')} is for Slurm. Add --slurm.")
    return Cluster.of(ray or "", given if slurm else None)


def with_cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add these options to a command. Their result is passed as its `cluster` parameter."""
    added = inspect.signature(_options).parameters
    kept = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "cluster"]

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        cluster = _cluster(**{name: arguments.pop(name) for name in added})
        command(cluster=cluster, **arguments)

    parameters = [*kept, *added.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
