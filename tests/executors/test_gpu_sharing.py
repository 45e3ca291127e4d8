"""How a GPU is shared, with the clock and the workers' messages made up."""

import threading
from contextlib import closing

import pytest

from evalcore.executors.base import RunFinished, RunProgress
from evalcore.executors.channel import ChildExited
from evalcore.executors.local import executor as local
from evalcore.executors.local import slots
from evalcore.executors.local.slots import GpuSharing
from evalcore.executors.worker_messages import DeviceReady, GpuFault, OthersPaused, PauseOthers, SelfCheckStarted
from evalcore.runs.context import Progress
from evalcore.runs.machine import GpuInfo, Machine
from tests.support import empty_result, made_up_job, made_up_pretraining

GIB = 2**30


def shared(throughput, seconds, most=8):
    """The number of runs in each second, on a GPU that gets `throughput[n]` done with n of them."""
    sharing, work, seen = GpuSharing(most), 0.0, []
    for now in range(seconds):
        seen.append(sharing.limit)
        work += throughput[sharing.limit]
        sharing.observe(now, work, sharing.limit, sharing.limit)
    return seen


@pytest.mark.parametrize(
    ("throughput", "best"),
    [([0, 1, 1.8, 2.4, 2.45, 9], 3), ([0, 1, 1.02, 5], 1), ([0, 1, 0.7], 1), (list(range(9)), 8)],
    ids=["it levels off", "no gain", "a loss", "it never levels off"],
)
def test_a_gpu_takes_more_runs_while_throughput_rises(throughput, best):
    seen = shared(throughput, 500)
    assert (set(seen[100:]), max(seen)) == ({best}, min(best + 1, 8))


def test_a_gpu_tries_one_more_run_again_after_a_while():
    assert shared([0, 1, 1], 1000)[100:].count(2) in range(8, 12)


class Worker:
    """In a Channel's place."""

    def __init__(self, every):
        self.inbox, self.closed, self.is_paused = [], False, False
        every.append(self)

    def send(self, job):
        self.job = job

    def received(self):
        messages, self.inbox = self.inbox, []
        return messages

    def set_paused(self, is_paused):
        self.is_paused = is_paused

    def close(self):
        self.closed = True


@pytest.fixture
def machine(workspace, monkeypatch):
    gpu, workers = GpuInfo("A100", "", "bf16", 40 * GIB), []
    monkeypatch.setattr(
        local, "known_machine", lambda _: Machine(["cuda:0"], {}, runs_per_device=8, gpus={"cuda:0": gpu})
    )
    monkeypatch.setattr(local, "Channel", lambda *_: Worker(workers))
    with closing(local.LocalExecutor(workspace, threading.Event())) as executor:

        def hear(worker, *messages):
            workers[worker].inbox += messages
            return [getattr(event, "reason", type(event)) for event in executor.events()]

        executor.start(job(0))
        hear(0, DeviceReady(40 * GIB))
        executor._slots[0].sharing.limit = 8
        yield executor, hear, workers


def job(seed, memory=30 * GIB):
    return made_up_job(f"{seed}", 10, seed=seed, memory=memory)


def fill(executor):
    started = 0
    while executor.device_for(next_job := job(len(executor.active()))):
        executor.start(next_job)
        started += 1
    return started


def test_a_gpu_is_shared_by_measured_memory_and_until_then_by_the_estimate(machine):
    executor, hear, _ = machine
    assert fill(executor) == 0
    hear(0, RunProgress("0", Progress("training", 0), "cuda:0", GIB))  # it is still loading
    assert fill(executor) == 0
    hear(0, RunProgress("0", Progress("training", 0.1), "cuda:0", 7 * GIB))
    assert fill(executor) == 3
    assert executor.device_for(job(9, memory=GIB // 2)) == "cuda:0"
    assert executor.device_for(made_up_pretraining("text")) is None


def test_a_run_that_is_out_of_memory_on_a_shared_gpu_gets_the_gpu_alone_and_is_not_halved(machine):
    executor, hear, workers = machine
    hear(0, RunProgress("0", Progress("training", 0.1), "cuda:0", 12 * GIB))
    assert fill(executor) == 1
    assert hear(1, GpuFault("out of memory", "", 0.9)) == ["requeue"]
    assert (executor.device_for(job(1)), hear(0, RunFinished("0", empty_result()))) == (None, [RunFinished])
    assert fill(executor) == 1
    assert hear(0, GpuFault("out of memory", "", 0.1)) == ["out of memory"]
    assert all(worker.closed for worker in workers)


def test_a_gpu_in_exclusive_mode_takes_one_run_and_is_not_set_aside(machine):
    executor, hear, _ = machine
    hear(0, RunProgress("0", Progress("training", 0.1), "cuda:0", 12 * GIB))
    assert fill(executor) == 1
    assert hear(1, GpuFault("no room", "It is busy.")) == ["requeue"]
    assert fill(executor) == 0
    hear(0, RunFinished("0", empty_result()))
    assert fill(executor) == 1


@pytest.mark.parametrize("end", ["dies", "hangs"])
def test_a_gpu_whose_self_check_never_ends_costs_no_run_an_attempt(machine, monkeypatch, end):
    executor, hear, workers = machine
    hear(0, SelfCheckStarted())
    if end == "hangs":
        monkeypatch.setattr(local, "HANG_SECONDS", 0)
    kinds = hear(0, ChildExited(-11)) if end == "dies" else hear(0)
    assert (kinds, workers[0].closed, executor.device_for(job(0))) == (["gpu fault"], True, None)


def test_a_broken_gpu_is_retried_by_one_run_with_growing_pauses(monkeypatch):
    gpu, now, pauses = slots.GpuSlot("cuda:0", 8, 8), [0.0], []
    monkeypatch.setattr(slots.time, "time", lambda: now[0])
    for _ in range(7):
        gpu.set_aside("It is busy.")
        gpu.set_aside("It is busy.")
        assert not gpu.admits(job(0), [])
        pauses.append(gpu.retry_at - now[0])
        now[0] = gpu.retry_at
        assert (gpu.admits(job(0), []), gpu.admits(job(1), [job(0)])) == (True, False)
    assert pauses == [15, 30, 60, 120, 240, 300, 300]


def test_runs_that_share_a_device_are_timed_in_turn_while_the_others_are_paused(machine):
    executor, hear, workers = machine
    hear(0, PauseOthers(True))
    assert workers[0].job == OthersPaused(has_shared=False)
    hear(0, PauseOthers(False), RunProgress("0", Progress("training", 0.1), "cuda:0", 8 * GIB))
    assert fill(executor) == 2
    hear(2, PauseOthers(True))
    hear(1, PauseOthers(True))
    assert [worker.is_paused for worker in workers] == [True, True, False]
    assert (workers[1].job.id, workers[2].job) == ("1", OthersPaused(has_shared=True))
    hear(2, PauseOthers(False))
    assert ([worker.is_paused for worker in workers], workers[1].job) == ([True, False, True], OthersPaused(True))
    hear(1, ChildExited(-9))
    assert not (workers[0].is_paused or workers[2].is_paused)
