"""Text cleaning before tokenising. A pre-trained model's config records it, so that fine-tuning repeats it."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from evalcore.errors import EvalcoreError

CONFIG_KEY = "evalcore_text"


@cache
def _word_splitter() -> Any:
    try:
        import spacy
    except ImportError as error:
        raise EvalcoreError("Splitting words needs spaCy. Install it with: pip install spacy") from error
    return spacy.blank("en").tokenizer


@dataclass(frozen=True)
class Cleaning:
    clean: bool = False
    """Repair broken Unicode and curly quotes with ftfy, and collapse white space."""
    split_words: bool = False
    """Put a space between spaCy's words, so that "don't." becomes "do n't ."."""

    @classmethod
    def of(cls, config: Any) -> "Cleaning":
        return cls(**getattr(config, CONFIG_KEY, {}))

    def record(self, config: Any) -> None:
        setattr(config, CONFIG_KEY, asdict(self))

    def __call__(self, text: str) -> str:
        if self.clean:
            import ftfy  # Only models that were pre-trained with cleaning need it.

            text = " ".join(ftfy.fix_text(text).split())
        if self.split_words:
            text = " ".join(word.text for word in _word_splitter()(text) if not word.is_space)
        return text
