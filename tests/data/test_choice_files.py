import json

import pytest

from evalcore.data.sources import load_built_in_task
from evalcore.errors import EvalcoreError

HEADER = (
    "InputStoryid,InputSentence1,InputSentence2,InputSentence3,InputSentence4,"
    "RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding\n"
)
STORIES = HEADER + 'a1,Zoë woke.,"She said, ""hi"".",She ate.,She left.,She ran.,NA,2\n'


def story_cloze(folder, content):
    (folder / "StoryCloze").mkdir(exist_ok=True)
    (folder / "StoryCloze" / "cloze_test_val__spring2016 - cloze_test_ALL_val.csv").write_bytes(content)
    test = HEADER + "b1,A.,B.,C.,D.,E.,F.,1\n" * 2
    (folder / "StoryCloze" / "cloze_test_test__spring2016 - cloze_test_ALL_test.csv").write_text(test)
    return load_built_in_task("story_cloze", folder, folder / "frozen")


@pytest.mark.parametrize(
    "content",
    [
        STORIES.encode(),
        STORIES.replace("\n", "\r\n").encode("utf-16"),
        ("My stories\n" + STORIES + ",,,,,,,\n").encode("cp1252"),
        STORIES.replace(",", ";").replace("said;", "said,").encode("utf-8-sig"),
    ],
)
def test_story_cloze_trains_on_val_and_scores_on_test(tmp_path, content):
    data = story_cloze(tmp_path, content)
    assert data.rows == {"train": 1, "test": 2}
    row = data.read("train").iloc[0]
    assert (row["text"], list(row["options"]), row["label"]) == (
        'Zoë woke. She said, "hi". She ate. She left.',
        ["She ran.", "NA"],
        1,
    )


def test_story_cloze_names_a_bad_row_and_says_where_to_get_the_files(tmp_path):
    with pytest.raises(
        EvalcoreError, match=r"Request .* from its authors, at https://cs\.rochester\.edu/nlp/rocstories"
    ):
        load_built_in_task("story_cloze", None, tmp_path)
    with pytest.raises(EvalcoreError, match="line 3: AnswerRightEnding is '0'"):
        story_cloze(tmp_path, (STORIES + "x,A,B,C,D,E,F,0\n").encode())


def test_race_in_its_authors_layout(tmp_path):
    for split in ("train", "dev", "test"):
        for part, answers in (("middle", ["D"]), ("high", ["B", "A"])):
            article = {
                "article": part,
                "answers": answers,
                "questions": answers,
                "options": [list("wxyz")] * len(answers),
            }
            (tmp_path / "RACE" / split / part).mkdir(parents=True)
            (tmp_path / "RACE" / split / part / "1.txt").write_text(json.dumps(article))
    whole = load_built_in_task("race", tmp_path, tmp_path / "frozen").read("test")
    assert list(zip(whole["part"], whole["label"], strict=True)) == [("high", 1), ("high", 0), ("middle", 3)]
    assert load_built_in_task("race_middle", tmp_path, tmp_path / "frozen").rows == {
        "train": 1,
        "validation": 1,
        "test": 1,
    }
    (tmp_path / "RACE" / "dev" / "high" / "1.txt").write_text(json.dumps(article | {"options": [["w"], ["x"]]}))
    with pytest.raises(EvalcoreError, match=r"1\.txt, question 1: .* needs a list of 4 options"):
        load_built_in_task("race_high", tmp_path, tmp_path / "frozen")
