"""Summaries, verdicts and correlations, as pure functions of data frames.

`runs` is a frame with a row per run of a table: `study`, `recipe`, `sweep`, `point`, `model`, `task`, `seed`, `run`,
`status`, `settings` (its Training), `planned` (the number of seeds in its cell), `reduced`, `metric` (its task's first,
in its own study), `marks` (those that its result does not show), `looks` (of `settle`), `deterministic`, `cell`, and
`result`, which is a RunResult as a dict, or None until the run is done.
"""
