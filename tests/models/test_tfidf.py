import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from evalcore.models import tfidf
from tests.support import small_dataset

ODD_TEXTS = ["İSTANBUL  ΟΔΟΣ\tcafé", " ", "很好看 a\u00a0b", "A a A a!", "x" * 40]


@pytest.mark.parametrize("has_folds", [False, True])
@pytest.mark.parametrize("limit", [100_000, 150])
def test_the_features_are_scikit_learns(tmp_path, monkeypatch, limit, has_folds):
    monkeypatch.setattr(tfidf, "_MAX_FEATURES", limit)
    texts = [*ODD_TEXTS, *small_dataset(tmp_path, train=80).read("train")["text"], *ODD_TEXTS]
    rows = pd.DataFrame({"text": texts})
    train = rows[2:60]
    stock = [
        TfidfVectorizer(analyzer=analyzer, ngram_range=ngrams, sublinear_tf=True, max_features=limit).fit(train["text"])
        for analyzer, ngrams in (("word", (1, 2)), ("char_wb", (2, 5)))
    ]
    vectorizers, features = tfidf.fit_features(train, rows if has_folds else None)
    assert [ours.terms for ours in vectorizers] == [list(theirs.get_feature_names_out()) for theirs in stock]
    expected = sparse.hstack([theirs.transform(rows["text"]) for theirs in stock]).toarray()
    np.testing.assert_allclose(features.toarray(), expected[2:60], atol=1e-12)
    new = sparse.hstack([ours.transform(rows["text"]) for ours in vectorizers])
    np.testing.assert_allclose(new.toarray(), expected, atol=1e-12)


def test_a_study_of_linear_models_runs_without_torch(workspace, tmp_path, monkeypatch, cold_starts):
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked" / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    assert not (event == 'import' and arguments[0] == 'torch')\n"
        "sys.addaudithook(refuse)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "blocked"))
    small_dataset(tmp_path, train=60).read("train").to_csv(tmp_path / "rows.csv", index=False)
    data = f"{{own: {{train: {tmp_path / 'rows.csv'}, folds: 2}}}}"
    (tmp_path / "s.yaml").write_text(f"{{name: s, data: {data}, recipes: [tfidf]}}")
    printed = subprocess.check_output([sys.executable, "-m", "evalcore", "run", tmp_path / "s.yaml"], text=True)
    assert "out-of-fold" in printed
