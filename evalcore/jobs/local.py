"""The local executor: long-lived worker processes, each pinned to a device."""

import math
import signal
import threading
import time
from dataclasses import asdict, dataclass

from evalcore.jobs import card_status
from evalcore.jobs.card_status import CardStatus
from evalcore.jobs.channel import Channel, Message, ending
from evalcore.jobs.executor import Event
from evalcore.jobs.places import Card, Slot, places_for
from evalcore.jobs.probing import known_machine
from evalcore.jobs.watchdog import HANG_SECONDS
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace
from evalcore.transient import kills_for_memory

_FULL = 0.5
"""The share of a card that others must hold for a run's want of memory to be their doing."""


@dataclass(eq=False)
class _Worker:
    channel: Channel
    place: Slot
    job: Job | None = None
    kills_before: int = 0
    checking_since: float = math.inf
    fraction: float | None = None
    """Of its run, once that is past loading."""
    had_company: bool = False
    is_trying_the_card: bool = False


class LocalExecutor:
    def __init__(self, workspace: Workspace, wake: threading.Event, publishes_cards: bool = True) -> None:
        self._workspace, self._wake, self._publishes_cards = workspace, wake, publishes_cards
        self._workers: list[_Worker] = []
        # Finding the devices takes torch. The launch may have done it, and otherwise the first worker does.
        machine = known_machine(workspace)
        self._places = places_for(machine.devices, machine.lanes) if machine else [Slot("", 1)]
        self._cards = machine.cards if machine else {}
        self._published: list[CardStatus] | None = None

    def _at(self, place: Slot) -> list[_Worker]:
        return [worker for worker in self._workers if worker.place is place]

    def _running(self, place: Slot) -> list[Job]:
        return [worker.job for worker in self._at(place) if worker.job]

    def _place_for(self, job: Job) -> Slot | None:
        having_room = [place for place in self._places if place.admits(job, self._running(place))]
        return min(having_room, key=lambda place: len(self._running(place)), default=None)

    def device_for(self, job: Job) -> str | None:
        place = self._place_for(job)
        return place.device if place else None

    def start(self, job: Job) -> None:
        place = self._place_for(job) or self._places[0]  # a cluster's node does not ask first
        idle = [worker for worker in self._at(place) if not worker.job]
        if not idle:
            idle = [_Worker(Channel(self._workspace, "evalcore.jobs.worker", place.device, self._wake), place)]
            self._workers += idle
        if job.halvings or (isinstance(place, Card) and place.wants_it_alone(job)):
            for spare in idle[1:]:  # even idle, a worker holds memory that this run may need
                self._retire(spare)
        worker = idle[0]
        worker.job, worker.kills_before, worker.fraction, worker.had_company = job, kills_for_memory(), None, False
        worker.is_trying_the_card = isinstance(place, Card) and bool(place.trouble)
        if len(self._at(place)) > 1:
            for other in self._at(place):
                other.had_company = True
        worker.channel.send(asdict(job))

    def active(self) -> set[str]:
        return {worker.job.id for worker in self._workers if worker.job}

    def events(self) -> list[Event]:
        events = []
        for worker in list(self._workers):
            messages = worker.channel.received()
            if not messages and time.monotonic() - worker.checking_since > HANG_SECONDS:
                messages = [{"kind": "card fault", "value": "It hangs in the self-check.", "retire": True}]
            for message in messages:
                if worker in self._workers and (event := self._hear(worker, message)):
                    events.append(event)
        self._watch_cards()
        return events

    def _hear(self, worker: _Worker, message: Message) -> Event | None:
        kind, value, event = message["kind"], message["value"], None
        if kind == "devices":
            self._places, self._cards = places_for(value["devices"], value["lanes"]), value["cards"]
            worker.place = self._places[0]
        elif kind == "checking":
            worker.checking_since = time.monotonic() if isinstance(worker.place, Card) else math.inf
        elif kind == "ready":
            worker.checking_since = math.inf
            if isinstance(worker.place, Card) and not worker.had_company:
                worker.place.room = value
        elif worker.job:
            event = _ended(worker, value) if kind == "ended" else Event(worker.job.id, kind, value)
            if isinstance(worker.place, Card):
                event = self._on_a_card(worker, worker.place, event, message)
            if kind != "progress":
                worker.job = None
        if kind == "ended" or message.get("retire"):
            self._retire(worker)
        if isinstance(worker.place, Card) and worker.place.trouble:
            for idle in [other for other in self._at(worker.place) if not other.job]:
                self._retire(idle)
        return event

    def _on_a_card(self, worker: _Worker, card: Card, event: Event, message: Message) -> Event:
        """Notes what the event says of the card. Where the card is at fault, the run is put back at no cost."""
        assert worker.job is not None
        put_back, others = Event(event.run, "put back", event.value), len(self._at(card)) - 1
        if event.kind == "done" or (event.kind == "progress" and event.value["fraction"]):
            fraction = 1 if event.kind == "done" else event.value["fraction"]
            if worker.fraction is not None:  # what a run had done before it resumed is no work of now
                card.work += (fraction - worker.fraction) * worker.job.estimate
            worker.fraction = fraction
            card.measured(worker.job, message.get("memory", 0))
            if worker.is_trying_the_card:
                worker.is_trying_the_card, card.trouble = False, ""
            if event.kind == "done":
                card.finished_a_run()
        elif message.get("no_room") and others:  # it is in exclusive mode, or has no room for another process
            card.take_at_most(others)
            return put_back
        elif message["kind"] == "card fault":
            card.set_aside(event.value)
            return put_back
        elif event.kind == "out of memory" and worker.had_company:
            card.measured(worker.job, math.inf)
            return Event(event.run, "put back", "It ran out of memory beside other runs, and gets a card to itself.")
        elif event.kind == "out of memory" and message.get("others", 0) > _FULL:
            card.set_aside(f"Other programs hold {message['others']:.0%} of its memory.")
            return Event(event.run, "crowded out", f"{card.device} is set aside. {card.trouble}")
        elif event.kind == "lost" and worker.checking_since < math.inf:
            card.set_aside(f"Its self-check broke off. {event.value}")
            return put_back
        elif message.get("sticky"):
            card.set_aside(event.value)
        return event

    def _watch_cards(self) -> None:
        statuses = []
        for card in (place for place in self._places if isinstance(place, Card)):
            busy, facts = [worker for worker in self._at(card) if worker.job], self._cards[card.device]
            under_way = sum(worker.fraction is not None for worker in busy)
            card.sharing.observe(time.monotonic(), card.work, len(busy), under_way)
            statuses.append(
                CardStatus(card.device, facts["name"], facts["uuid"], len(busy), card.trouble, card.retry_at)
            )
        self._publish(statuses)

    def _publish(self, statuses: list[CardStatus]) -> None:
        if self._publishes_cards and statuses != self._published:
            card_status.publish(self._workspace, statuses)
            self._published = statuses

    def ask_to_save(self, run_ids: list[str]) -> None:
        for worker in self._workers:
            if worker.job and worker.job.id in run_ids:
                worker.channel.send_signal(signal.SIGUSR1)

    def stop(self, run_id: str) -> None:
        for worker in [worker for worker in self._workers if worker.job and worker.job.id == run_id]:
            self._retire(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            self._retire(worker)
        self._publish([])

    def _retire(self, worker: _Worker) -> None:
        worker.channel.close()
        self._workers = [other for other in self._workers if other is not worker]


def _ended(worker: _Worker, code: int) -> Event:
    assert worker.job is not None
    if -code == getattr(signal, "SIGKILL", None) and kills_for_memory() > worker.kills_before:
        return Event(worker.job.id, "out of memory", "The system stopped the worker for want of memory.")
    return Event(worker.job.id, "lost", f"The worker {ending(code)}.")
