"""Multiple choice.

A row has the context in `text`, the question in `text2`, the `options`, and the index of the right one in `label`.
"""

from evalcore.kinds.classification.single_label import SingleLabel


class Choice(SingleLabel):
    context_column = "text"
    roles = {"text": "Context", "text2": "Question", "label": "Right option", "options": "Options"}
    required_roles = ("text", "label", "options")
    settings = ("label_smoothing",)
    max_length = 512
    also_scores = ("AutoModelForMultipleChoice",)

    @property
    def sequences_per_example(self) -> int:
        return len(self.task.labels)
