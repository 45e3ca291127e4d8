"""Extractive question answering.

A row has the question in `text`, the context in `text2`, and every gold answer in `answers`. `label` is the character
offset of the first answer, or −1 if there is none.
"""

from collections.abc import Mapping, Sequence

from evalcore.data.kind import Kind


class Span(Kind):
    headline_metrics = 2
    enters_average = False
    gold_column = "answers"
    context_column = "text2"
    editable_texts = ("text",)
    roles = {"text": "Question", "text2": "Context", "label": "Answers"}
    required_roles = ("text", "label", "text2")
    also_reads = ("answer_start", "is_impossible")
    settings = ("stride",)
    max_length = 384
    has_windows = True
    answers_may_be_empty = True
    prediction_columns = ("answer",)
    auto_class = "AutoModelForQuestionAnswering"
    suits_decoders = False

    @property
    def output_names(self) -> Sequence[str]:
        return ("start", "end")

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        return []
