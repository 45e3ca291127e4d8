"""The headline over the scores of a pre-training's checkpoints."""

import pandas as pd

from evalcore.report.sentences import series_sentence

BANDS = pd.DataFrame({"panel": "SST-2", "line": "small", "step": [0, 2000], "centre": [50.2, 71.5]})


def test_it_says_how_the_score_moves():
    assert series_sentence(BANDS) == "From step 0 to step 2,000, SST-2 goes from 50.2 to 71.5."


def test_one_scored_checkpoint_is_no_change():
    assert series_sentence(BANDS[:1]) == "At step 0, SST-2 is 50.2."
