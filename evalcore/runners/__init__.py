"""One module for each type of run. A runner turns a run into predictions, and `scoring` scores them."""

from evalcore.config.run import RunContext, RunOutput, RunSpec
from evalcore.config.run_type import RunType


class TransformerRunType(RunType):
    """The base of the types that load a transformer. They share one runner."""

    def run(self, spec: RunSpec, context: RunContext) -> RunOutput:
        from evalcore.runners.transformer import run_transformer

        return run_transformer(spec, context)
