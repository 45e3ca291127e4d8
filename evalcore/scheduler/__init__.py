"""From a study to finished runs: checks, the scheduler and its workers."""
