"""Turn a study into a checked list of runs. Nothing here queues a run."""
