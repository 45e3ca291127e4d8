"""What is said of a GPU that is set aside."""

import time

from evalcore.jobs.card_status import CardStatus
from evalcore.report.words import duration


def trouble_sentence(card: CardStatus) -> str:
    wait = card.retry_at - time.time()
    if card.runs and wait <= 0:
        outlook = "It is being tried again."
    else:
        outlook = f"It is tried again in {duration(wait)}." if wait >= 1 else "The next run tries it again."
    return f"{card.name} ({card.device}) is set aside. {card.trouble} {outlook}"
