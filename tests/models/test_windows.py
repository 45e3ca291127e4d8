import numpy as np
import pytest

from evalcore.data.catalogue import find_task
from evalcore.kinds.span.files import read_squad, span_frame
from evalcore.kinds.span.head import BestAnswers, best_span
from evalcore.kinds.span.windows import Windows
from evalcore.models.loading import load_tokenizer
from tests.support import FAMILIES, checkpoint

TASK = find_task("squad_v2").task
FILLER = "The river runs past the old mill and on to the sea. " * 6


@pytest.fixture(params=["bert", "roberta", "albert"], ids=["WordPiece", "byte-level BPE", "SentencePiece"])
def tokenizer(request):
    return load_tokenizer(checkpoint(FAMILIES[request.param]))


def rows_of(*cases):
    return span_frame([(q, c, [a] * bool(a), [c.index(a)] * bool(a)) for q, c, a in cases], TASK, "test")


def answers_of_a_perfect_model(windows, rows):
    """What comes out when each window's logits point at its training target."""
    answers = BestAnswers(windows, rows)
    for index, (start, end) in enumerate(windows.targets):
        logits = np.zeros((windows.lengths[index], 2))
        logits[start, 0] = logits[end, 1] = 10
        answers.add(index, logits)
    return answers.frame(unanswerable=True)


@pytest.mark.parametrize(
    ("question", "context", "answer"),
    [
        ("Who?", FILLER + "It was Zoë Müller-Ångström who won. " + FILLER, "Zoë Müller-Ångström"),
        ("Who?", "Cafe\u0301 and re\u0301sume\u0301 came first, then Ada Lovelace did.", "Ada Lovelace"),
        ("What?", "🎉🎉 𝒳 party! " + FILLER + "She sent 🍕 pizza to all.", "🍕 pizza"),
        ("   Where?", "    Paris is  in\u00a0France.", "Paris"),
        ("Where?", "It is   in   New  York today.", "New  York"),
        ("Why " * 500 + "?", FILLER + "Because of rain.", "rain"),
        ("Where?", FILLER + "Far away in Peru", "Peru"),
        ("Who?", FILLER, ""),
        ("Who?", "", ""),
    ],
    ids=["accents", "combining", "emoji", "leading", "double spaces", "long question", "last", "none", "empty"],
)
def test_an_answer_is_cut_from_the_original_context(tokenizer, question, context, answer):
    rows = rows_of((question, context, answer))
    windows = Windows(tokenizer, rows, max_length=64, stride=20)
    assert windows.lengths.max() <= 64
    found = answers_of_a_perfect_model(windows, rows).iloc[0]
    assert found["prediction"] == answer
    assert not answer or found["span_start"] == context.index(answer)


def test_an_answer_is_found_at_every_place_across_window_edges(tokenizer):
    rows = rows_of(
        *(("Where?", "the " * before + "New York City" + " and" * 30, "New York City") for before in range(60))
    )
    windows = Windows(tokenizer, rows, max_length=32, stride=8)
    assert set(answers_of_a_perfect_model(windows, rows)["prediction"]) == {"New York City"}
    edges = [(w.position, w.position + w.end - w.first - 1) for w in windows.windows]
    assert (windows.targets == edges).any(axis=0).all()  # some answers open a window, and some close one


def test_windows_equal_the_tokenizers_own_overflow(tokenizer, data_dir):
    rows = read_squad(data_dir / "SQuAD" / "dev-v2.0.json", TASK)[::40]
    windows = Windows(tokenizer, rows, max_length=160, stride=32)
    stock = tokenizer(
        [text.strip() for text in rows["text"]],
        list(rows["text2"]),
        truncation="only_second",
        max_length=160,
        stride=32,
        return_overflowing_tokens=True,
    )
    assert len(windows) > len(rows)
    assert [windows.item(index)[0].ids.tolist() for index in range(len(windows))] == stock["input_ids"]


def test_a_span_runs_forward_and_has_at_most_30_tokens():
    logits = np.zeros((60, 2))
    logits[10, 0], logits[[5, 39, 40], 1] = 9, [9, 2, 8]
    assert best_span(logits) == (11, 10, 39)


def test_memory_does_not_grow_with_the_number_of_windows(tokenizer):
    sizes = []
    for repeats in (1, 30):
        rows = rows_of(("Where?", FILLER * repeats + "Peru", "Peru"))
        windows = Windows(tokenizer, rows, max_length=48, stride=8)
        answers = BestAnswers(windows, rows)
        for index, length in enumerate(windows.lengths):
            answers.add(index, np.ones((length, 2)))
        own = [value for value in vars(answers).values() if value is not windows and value is not rows]
        sizes.append(sum(value.nbytes for value in own))
    assert sizes[0] == sizes[1]
