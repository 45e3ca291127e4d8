"""No split that evalcore cuts has copies, or rows of one group, on both sides."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from evalcore.data.sampling import has_copies
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.runs.rows import select_rows
from tests.support import make_spec

VARIANTS = [
    str,
    str.upper,
    lambda text: text.replace(" ", "\xa0 "),
    lambda text: text.replace("!", " !\u200b"),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace("C", "Ｃ"),
]


def sides(tmp_path, rows, **fields):
    rows.to_csv(tmp_path / "a.csv", index=False)
    data = load_and_store_user_data("mine", DatasetConfig(train=str(tmp_path / "a.csv"), **fields), tmp_path)
    splits = select_rows(make_spec(data, holdout=0.25))
    numbers = [set(rows["text"].str.extract(r"(\d+)")[0]) for rows in splits.values()]
    assert (sum(map(len, splits.values())), has_copies(data)) == (len(rows), sum(map(len, numbers)) < len(rows))
    return numbers


@pytest.mark.parametrize("split_by", ["strata", "hash"])
def test_copies_in_any_case_spacing_or_unicode_form_stay_together(tmp_path, split_by):
    rows = pd.DataFrame([(form(f"Café {n} is great!"), n % 2) for form in VARIANTS for n in range(60)])
    numbers = sides(tmp_path, rows.set_axis(["text", "label"], axis=1), split_by=split_by)
    assert sum(map(len, numbers)) == 60 and min(map(len, numbers)) > 5


@pytest.mark.parametrize("split_by", ["strata", "hash"])
@pytest.mark.parametrize("column", ["customer", "group"])
def test_the_rows_of_a_group_stay_together(tmp_path, split_by, column):
    customers = np.arange(300) % 50
    texts = [f"Customer {customer} writes message {index}." for index, customer in enumerate(customers)]
    rows = pd.DataFrame({"text": texts, column: customers, "label": np.arange(300) // 150})
    numbers = sides(tmp_path, rows, split_by=split_by, group="customer" if column == "customer" else None)
    assert sum(map(len, numbers)) == 50 and min(map(len, numbers)) > 3


def test_too_few_groups_are_refused(tmp_path):
    rows = pd.DataFrame({"text": [f"Text {n}" for n in range(40)], "group": np.arange(40) // 39})
    with pytest.raises(EvalcoreError, match=r"'group' has too few groups.*The largest has 39 of the 40 rows"):
        sides(tmp_path, rows.assign(label=np.arange(40) % 2))
