"""Write the sample tasks in evalcore/data/sample/.

A language model wrote the phrases below and gave each its label. This script only combines them, so the sample is
synthetic and model-labelled. No validation row occurs among the training rows.
"""

import random
from collections.abc import Callable
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[1] / "evalcore" / "data" / "sample"
TRAIN, VALIDATION = 480, 200


def phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in text.split(",")]


ASPECTS = phrases("""the plot, the acting, the soundtrack, the ending, the dialogue, the soup, the service, the dessert,
    the room, the view, the breakfast, the screen, the keyboard, the camera, the manual, the lecture, the tour""")
OPINIONS = (
    phrases("""dull, awful, a mess, disappointing, painfully slow, forgettable, terrible, a waste of money, clumsy,
        poor, not good at all, far from great, worse than I feared, bland, annoying, dreadful, never enjoyable,
        lifeless"""),
    phrases("""wonderful, excellent, a delight, impressive, beautifully done, memorable, superb, worth every penny,
        lovely, not bad at all, far from boring, better than I hoped, charming, brilliant, fantastic, never dull,
        great"""),
)
OPENINGS = ["", "", "Honestly, ", "For me, ", "This time, ", "We agreed that ", "I thought "]

PEOPLE = phrases("a woman, a man, a girl, a boy, a teacher, a farmer, a nurse, a student, a sailor, a tourist")
PLACES = phrases("in the park, at home, on the beach, near the station, in the garden, by the river, at school")
# Each activity, another way to say it, and something that follows from it.
ACTIVITIES = [
    phrases(line)
    for line in (
        "slicing onions, cutting up onions, preparing food",
        "baking bread, making a loaf of bread, preparing food",
        "playing the violin, performing on a violin, making music",
        "singing a song, performing a song, making music",
        "riding a bicycle, cycling on a bike, getting exercise",
        "lifting weights, training with weights, getting exercise",
        "reading a novel, reading a book, looking at a page",
        "painting a portrait, painting a picture, making art",
        "feeding a horse, giving a horse some hay, caring for an animal",
        "washing a dog, giving a dog a bath, caring for an animal",
        "drinking coffee, sipping a cup of coffee, having a drink",
        "taking a nap, sleeping for a while, resting",
    )
]


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def review(rng: random.Random) -> tuple[str, ...]:
    label = rng.randrange(2)
    first, second = rng.sample(ASPECTS, 2)
    verdict = f"{second} was {rng.choice(OPINIONS[label])}"
    forms = (
        f"{rng.choice(OPENINGS)}{verdict}",
        f"{first} was {rng.choice(OPINIONS[label])} and {verdict}",
        f"{first} was {rng.choice(OPINIONS[1 - label])}, but what matters is that {verdict}",
    )
    return sentence(rng.choices(forms, (3, 2, 1))[0]), ("negative", "positive")[label]


def entailment(rng: random.Random) -> tuple[str, ...]:
    person, place, (activity, same, follows) = rng.choice(PEOPLE), rng.choice(PLACES), rng.choice(ACTIVITIES)
    other = rng.choice([entry for entry in ACTIVITIES if entry[2] != follows])
    entailed = [f"{person} is {same}", f"someone is {follows}", f"{person} is {place}", f"someone is {activity}"]
    not_entailed = [
        f"nobody is {follows}",
        f"{person} is not {same}",
        f"{person} is {other[1]}",
        f"someone is {other[0]}",
    ]
    label = rng.choice(["entailment", "not_entailment"])
    hypothesis = rng.choice(entailed if label == "entailment" else not_entailed)
    return sentence(f"{person} is {activity} {place}"), sentence(hypothesis), label


def similarity(rng: random.Random) -> tuple[str, ...]:
    """3 points for the same activity (1 for a related one), 1 for the same person and 1 for the same place."""
    first = (rng.choice(PEOPLE), rng.choice(ACTIVITIES), rng.choice(PLACES))
    keep = rng.random()
    person = first[0] if rng.random() < keep else rng.choice(PEOPLE)
    activity = first[1] if rng.random() < keep else rng.choice(ACTIVITIES)
    place = first[2] if rng.random() < keep else rng.choice(PLACES)
    score = (3 if activity == first[1] else activity[2] == first[1][2]) + (person == first[0]) + (place == first[2])
    one, two = f"{first[0]} is {first[1][0]} {first[2]}", f"{person} is {rng.choice(activity[:2])} {place}"
    return sentence(one), sentence(two), str(score)


def write(name: str, header: tuple[str, ...], draw: Callable[[random.Random], tuple[str, ...]]) -> None:
    rng = random.Random(name)
    distinct: dict[tuple[str, ...], None] = {}
    while len(distinct) < TRAIN + VALIDATION:
        distinct[draw(rng)] = None
    rows = list(distinct)
    (SAMPLE / name).mkdir(exist_ok=True)
    for file, part in (("train.tsv", rows[:TRAIN]), ("dev.tsv", rows[TRAIN:])):
        (SAMPLE / name / file).write_text("".join("\t".join(row) + "\n" for row in [header, *part]))


if __name__ == "__main__":
    write("reviews", ("sentence", "label"), review)
    write("entailment", ("sentence1", "sentence2", "label"), entailment)
    write("similarity", ("sentence1", "sentence2", "label"), similarity)
