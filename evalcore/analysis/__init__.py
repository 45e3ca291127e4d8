"""Summaries of runs, as pure functions of data frames."""
