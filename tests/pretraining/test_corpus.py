import pytest

from evalcore.errors import EvalcoreError
from evalcore.pretraining.corpus import paragraphs, split_paragraphs, text_files

TEXT = "plain words\n" * 7000 + "\nA café.\nIts end.\n"  # the first accent comes late


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_every_word_is_read_however_the_file_was_saved(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    found = list(paragraphs(tmp_path / "a.txt"))
    assert (" ".join(found).split(), found[-1]) == (TEXT.split(), "A café.\nIts end.")


def test_a_very_long_line_is_cut_at_spaces(tmp_path):
    (tmp_path / "a.txt").write_text("word " * 50_000)
    found = list(paragraphs(tmp_path / "a.txt", longest=999))
    assert max(map(len, found)) < 2000
    assert " ".join(found).split() == ["word"] * 50_000


def test_a_file_that_is_not_text_is_refused_by_name(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"PK\x03\x04\x00" + b"x" * 99)
    with pytest.raises(EvalcoreError, match="not a text file"):
        list(paragraphs(tmp_path / "a.txt"))


def test_the_books_are_read_whole_and_each_gives_held_out_text(data_dir):
    books = text_files(data_dir / "books")
    split = list(split_paragraphs(books, 0.05))
    assert sum(len(text.split()) for *_, text in split) == pytest.approx(
        sum(len(b.read_bytes().split()) for b in books), abs=20
    )
    assert not any("\ufffd" in text or "\r" in text or "\ufeff" in text for *_, text in split)
    held = [(book, text) for name, book, text in split if name == "heldout"]
    assert {book for book, _ in held} == set(range(5))
    assert sum(len(text) for _, text in held) / sum(len(text) for *_, text in split) == pytest.approx(0.05, abs=0.005)
