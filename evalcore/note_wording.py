"""The sentence of every note, by its code. A stored study holds codes and values, so never remove or rename one.

Beside Python's formats, a template may have these:
    {count:1 row is|# rows are}   the first form for 1, and otherwise the second, with the number for #
    {names}, {names:; }           a list, joined by commas or by what follows the colon
    {part:share}                  a percentage that is never rounded to 0% or 100%
"""

from typing import Literal, NamedTuple

NotePlace = Literal["launch", "warning", "data", "recipes", "recipe", "score"]

MARKS = {
    "outdated": ("⊗", "Outdated by a later fix"),
    "subset": ("†", "Not the whole official data"),
    "seeds": ("*", "Seeds are missing"),
    "collapsed": ("‡", "Includes runs that learned nothing (their predictions say nothing about the labels)"),
    "picked": ("§", "Picked on the reported split, which flatters the score"),
    "untrained": ("¶", "No fine-tuning here, so one run"),
    "imported": ("°", "Imported"),
    "mixed": ("◊", "Its seeds were trained with different versions or precisions"),
    "unranked": ("≠", "Not ranked with the rest of its column"),
}
"""The symbol and the meaning of each mark. A mark is shown wherever its score is."""

SPLIT_WORDS = {
    "holdout": "a holdout from the training rows",
    "validation": "the validation split",
    "test": "the test split",
}

# Shown at the launch, in passing.
_AT_LAUNCH = {
    "earlier_note": "{text}",
    "title_above_header": "The header is {place}. The text above it is treated as a title.",
    "conll_markers": "{count:,} comments, headers and -DOCSTART- lines of {file} are not words.",
    "code_page": "{file} is read as {encoding}, with words such as '{word}'.",
    "hub_split": "The hub's split {theirs} is the {ours} split.",
    "unused_splits": "Splits that are not used: {splits}.",
    "unused_columns": "Columns that are not used: {columns}.",
    "split_column": "The column '{column}' of {file} says which split each row is in.",
    "fold_column": "The column '{column}' of {file} says which fold each row is in.",
    "first_copy": "The first row that is left out as a copy is {place}. It copies {original}.",
    "few_scored_rows": (
        "Only {scored} rows of {task} are scored, which settles only large gaps. With 5 folds of cross-validation all "
        "{total:,} count, for five times the training."
    ),
    "skewed_classes": (
        "Most rows of {task} have one class, so accuracy would reward a constant answer. Its metric is macro F1, "
        "unless you name another."
    ),
    "corpus_left_out": "{count:,} of the corpus's {total:,} lines are left out, because {studies: or } scores them.",
    "columns_read": "{file} is read with {roles}.",
    "long_rows": "{name}: {part:share} of the rows are longer than {length:,} tokens, and are cut.",
    "special_tokens": "Some texts of {task} spell {tokens: and }. Special tokens in them are read as tokens.",
    "default_prefix": "{model} puts {prefix} before each text, as its own files say.",
    "unused_settings": "No run uses {settings}.",
    "nothing_to_compare": "There are no two rows with scores to compare, so nothing uses {fields: or } yet.",
    "sets_from_kept_weights": "The evaluation sets are scored with the kept weights of {count:,} finished runs.",
    "sets_need_training": "{count:,} finished runs kept no weights, so they must train again for the evaluation sets.",
    "needs_large_gpu": "'{recipe}' needs a GPU with at least {least}.",
    "may_not_fit": (
        "'{recipe}' may need up to {need}, and the {gpu} has {has}. It may not fit even with gradient checkpointing. "
        "{advice}"
    ),
    "may_run_out_of_memory": (
        "'{recipe}' may need up to {need}, and the {gpu} has {has}. If it runs out of memory, it goes on {how}."
    ),
    "joined_by_columns": "The predictions of '{recipe}' on {task} are joined to the rows by {columns: and }.",
    "joined_in_order": (
        "The predictions of '{recipe}' on {task} are taken in the order of the rows, because the files share no id "
        "or text with the data."
    ),
    "some_answers_without_label": "Some answers of '{recipe}' name no class. They count as wrong.",
    "only_test_predictions": "'{recipe}' has only test predictions for {task}.",
    "folders_without_scores": "These have no scores, and are left out: {folders}.",
    "unfinished_runs": "{file}: runs that did not finish are left out: {states}.",
    "summary_rows": "{file}: these rows are not runs: {names}.",
    "rows_of_other_tasks": "{file}: its rows of {tasks} are for no task of this study.",
    "unused_score_columns": "{file}: columns that are not used: {columns}.",
    "score_column": (
        "{file}: '{column}' is read as {metric} on the {split} split of {task}, on a scale to {scale}, for {runs:,} "
        "runs."
    ),
    "empty_score_cells": "{file}: {count:,} of the cells of '{column}' are empty.",
}

# Shown at the launch, so that they stand out.
_WARNINGS = {
    "earlier_warning": "{text}",
    "unused_text": (
        "{file}: the text in {columns} is not used. Name the columns to use as the text and the second text, or set "
        "the second text to none."
    ),
    "unused_weights": "{file}: '{column}' may hold weights, but every row counts the same, in training and in scores.",
    "tiny_validation_split": (
        "The validation split of {task} has fewer than 2 rows, since there are too few different {units} to cut one. "
        "Give it a validation file."
    ),
    "lone_label": "{place}: no other row has the label '{label}'. Is it a typo?",
    "rows_without_labels": "{place}, one of {count:,} with no label: it is read as a row to which no label applies.",
    "entity_inside_word": (
        "{place}, one of {count:,}: an entity starts or ends inside a word. Check that the text has not changed since "
        "it was labelled."
    ),
    "unseen_entity_type": "{file}: no training row has an entity of the type {types}.",
    "moved_answers": (
        "{file}: where an answer is not at its answer_start, the nearest occurrence is taken. This affects {count:,} "
        "of the questions: {questions}."
    ),
    "contradicting_answers": (
        "{file}: a question with both is_impossible and an answer counts as unanswerable. This affects {count:,} of "
        "the questions: {questions}."
    ),
    "guessed_encodings": "Not UTF-8, so the encoding was detected: {files}. To be sure, save as UTF-8.",
}

# Shown at the launch, and beneath every table that has the data.
_OF_DATA = {
    "earlier_caveat": "{text}",
    "synthetic": "The sample tasks are synthetic and model-labelled. Their scores say nothing about a model's quality.",
    "unlabelled_split": "The {split} split of {task} has no labels, and is not scored.",
    "skipped_marked": "{count:1 row|# rows} marked as {label} {count:is|are} left out of the {split} file of {task}.",
    "skipped_label": "{count:1 row|# rows} labelled {label} {count:is|are} left out of the {split} file of {task}.",
    "skipped_empty": "{count:1 row|# rows} without a label {count:is|are} left out of the {split} file of {task}.",
    "skipped_entities": "Entities of the type {types: and } are left out.",
    "compared_by_characters": "Answers in a script without spaces are compared by characters.",
    "copies_left_out": (
        "{count:1 training row|# training rows} of {task} {count:is|are} left out, because {count:it copies|they copy} "
        "a scored row."
    ),
    "near_copies_left_out": (
        "{count:1 training row|# training rows} of {task} {count:is|are} left out, because "
        "{count:it nearly copies|they nearly copy} a scored row."
    ),
    "copies_across_folds": (
        "{count:1 row|# rows} of {task} {count:copies or nearly copies|copy or nearly copy} a row of another fold, and "
        "{count:is|are} left out of that fold's training."
    ),
    "copies_kept": "{count:,} of the {total:,} {split} rows of {task} are also training rows, or nearly so.",
    "set_copies_left_out": (
        "{count:,} of the {total:,} rows of {name} {count:is|are} left out, because {count:it copies|they copy} or "
        "nearly {count:copies|copy} a training row."
    ),
    "set_copies_kept": "{count:,} of the {total:,} rows of {name} are also training rows, or nearly so.",
    "perturbed": "{name} has the {split} rows of {task}, {how}. That changes {part:share} of them.",
    "split_by_time": "{task} is split by '{column}': the rows from {first} on are scored.",
    "unseen_classes": "The task's own training rows of {task} lack {classes: and }, which its scored rows have.",
    "shared_rows": (
        "The studies have different versions of {task}. All runs are scored on the {count:,} {split} rows that every "
        "version scores with the same label, and none trained on."
    ),
    "only_scored_rows": "{task} has no rows to train on besides those that are scored.",
    "shared_groups": "{count:,} of the {total:,} {split} rows of {task} share a group with training rows.",
}

# Shown beneath a table. " for A and B" follows, unless it holds for every row.
_OF_RECIPES = {
    "different_versions": "The runs come from different versions: {versions: / }",
    "not_tuned": "No settings were tuned here",
    "holdout": "{part:.0%} of the training rows are held out",
    "shots": "Each seed draws its own {count:,} shots ({unit})",
    "swept_shots": "Each seed draws its own shots ({unit})",
    "prompt": "The prompt is {template}{where}",
    "prompt_with_answers": "The prompt is {template}{where}, with the answers {answers}",
    "probe": "A linear model is fitted to the frozen states of {layer}, with {pooling} pooling",
    "prefix": "Each text has the prefix {prefix}",
    "missing_metric": "The metric {metric} is missing for some runs, since {cause}",
    "best_epoch": "The best epoch is picked on {split}",
    "micro_batches": "Runs that ran out of memory took micro-batches of {size}, with the same examples in each step",
    "threshold": "The threshold for a label is picked on the holdout",
    "threshold_for_precision": (
        "The threshold for a label is picked on the holdout, to reach a precision of {precision:g} there"
    ),
    "missed_precision": "In some runs no threshold reached that precision, so they have the most precise one",
    "changed_device": "Some runs were stopped, and resumed on another kind of device ({devices:, then })",
    "precision_fallback": "Half precision failed, so runs were trained in fp32",
    "path_fallback": (
        "Some runs fell back from a faster path to stock transformers, which draws different dropout masks"
    ),
    "split_not_scored": "{task} is shown on {split}, which was not scored",
    "metric_not_imported": "{task} is shown as {metric}, which was not imported",
    "cut_rows": "In {task}, {shares: and } are cut at {length:,} tokens",
    "cut_rows_at_unknown_length": "In {task}, {shares: and } are cut",
    "cross_validated": "{task} is scored on all its rows, by cross-validation with {folds} folds",
    "other_metric": "{task} has the first study's metric, in place of {metric}",
    "calibrated": (
        "Zero-shot labels of unequal token counts are compared by what the text adds to their log-probability"
    ),
}

# Shown beneath a table, after the name of one recipe and a comma.
_OF_ONE_RECIPE = {
    "picked_points": "picked on {split}: {points:; }",
    "tuned_points": "tuned on a holdout from the training rows: {points:; }",
    "source": "on {tasks}, {verb} {source}",
    "shared_source": "on {tasks}, {verb} {source}: one run for all seeds, so a verdict is about that checkpoint",
    "own_training_rows": (
        "on {task}, trains on {files}: {total:,} rows, with {added:,} added, {removed:,} removed and {relabelled:,} "
        "relabelled"
    ),
    "versions_left_out": (
        "on {task}, does not train on {count:1 row|# rows} of {file} that {count:is a version|are versions} of "
        "scored rows, or from their groups or their time"
    ),
    "answers_without_label": "on {task}, {count:,} of {total:,} answers name no class, and count as wrong",
}

# Shown with a score, by the mark that they put on it.
_OF_SCORES = {
    "outdated": {
        "outdated_rows": "its rows are read or split differently now",
        "outdated_refused": "its files are refused now, for a cause that retraining names",
        "outdated_scores": "its file gives other scores now",
        "outdated_parent": "it starts from another run now",
        "outdated_settings": "it gets another {settings: and } now",
        "outdated_run": "it is run differently now",
        "outdated_picks": "the trials that picked its settings are outdated",
        "outdated_evaluation": "an evaluation set is read differently now",
        "scored_in_half_precision": "it was scored in half precision",
        "split_a_whole_batch": "micro-batches changed the loss of its method",
        "lost_method_state": "it resumed without some of its method's state",
    },
    "subset": {"subset": "{parts}"},
    "seeds": {
        "missing_seeds": "{count} of {total} seeds",
        "missing_points": "picked from {count} of the sweep's {total} runs",
    },
    "collapsed": {"collapsed_runs": "{count} of {total} runs", "collapsed_run": "its one run"},
    "picked": {
        "picked_epoch": "the best epoch",
        "picked_point": "the best of {count} points",
        "picked_no_answer": "the no-answer threshold",
    },
    "untrained": {
        "own_head": "the checkpoint's own head",
        "prompted": "prompted",
        "zero_shot": "zero-shot",
        "linear": "a linear model on TF-IDF, which no seed changes",
        "probed": "a linear model on frozen states",
    },
    "imported": {
        "imported_predictions": "predictions made by another tool",
        "imported_scores": "scores from another tool, without predictions",
        "deterministic": "said not to depend on a seed",
    },
    "mixed": {"mixed_versions": "{environments: / }"},
    "unranked": {"other_rows": "scored on other rows"},
}
IN_AVERAGE = "{}_in_average"
"""The code of the note by which AVG repeats a mark of one of its tasks."""


class Wording(NamedTuple):
    template: str
    place: NotePlace
    mark: str = ""


_BY_PLACE: dict[NotePlace, dict[str, str]] = {
    "launch": _AT_LAUNCH,
    "warning": _WARNINGS,
    "data": _OF_DATA,
    "recipes": _OF_RECIPES,
    "recipe": _OF_ONE_RECIPE,
}
WORDING = {
    **{code: Wording(text, place) for place, texts in _BY_PLACE.items() for code, text in texts.items()},
    **{code: Wording(text, "score", mark) for mark, texts in _OF_SCORES.items() for code, text in texts.items()},
    **{IN_AVERAGE.format(mark): Wording("see its tasks", "score", mark) for mark in MARKS},
}
