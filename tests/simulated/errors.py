"""Errors of the simulated GPU. One that is raised inside a backward pass would abort the process, so it waits."""

import functools

import torch

_waiting = []


def fail(error):
    """Raise the error now, or else when the backward pass ends."""
    if torch._C._current_graph_task_id() == -1:
        raise error
    _waiting.append(error)


def raising_afterwards(run_backward):
    @functools.wraps(run_backward)
    def run(*args, **kwargs):
        gradients = run_backward(*args, **kwargs)
        del _waiting[1:]
        if _waiting:
            fail(_waiting.pop())
        return gradients

    return run
