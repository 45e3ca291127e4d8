"""Write a chat as the text after which a model gives its answer."""

import datetime
from typing import Any

CHAT_DATE = datetime.datetime(2024, 7, 26)
"""A template that asks for today's date gets this one, so that a score is the same on every day.

Llama 3's templates fall back on it too.
"""
_WITHOUT_THINKING = {"enable_thinking": False, "thinking": False}
"""The names of the switch in Qwen's and SmolLM's templates, and in DeepSeek's and Granite's."""
_STAND_IN = "ANSWER"


def text_before_answer(tokenizer: Any, turns: list[str]) -> str:
    """Apply the chat template to the turns, of which the first and the last are the user's."""
    text = _rendered(tokenizer, turns, add_generation_prompt=True)
    if text.rstrip().endswith("<think>"):  # The template has no switch, and always opens a thought.
        return f"{text.rstrip()}\n\n</think>\n\n"
    # Some templates put more before a finished answer, such as an empty thought or the name of a channel.
    answered = _rendered(tokenizer, [*turns, _STAND_IN], add_generation_prompt=False).rpartition(_STAND_IN)[0]
    return answered if answered.startswith(text) and answered.removeprefix(text).strip() else text


def _rendered(tokenizer: Any, turns: list[str], add_generation_prompt: bool) -> str:
    chat = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(turns)]
    return tokenizer.apply_chat_template(
        chat,
        tokenize=False,
        add_generation_prompt=add_generation_prompt,
        chat_template=_with_fixed_date(tokenizer.get_chat_template()),
        **_WITHOUT_THINKING,
    )


def _with_fixed_date(template: str) -> str:
    """Give the template its own `strftime_now`, which hides that of transformers. A function cannot be passed in."""
    if "strftime_now" not in template:
        return template
    values = {f"%{letter}": CHAT_DATE.strftime(f"%{letter}") for letter in "aAbBcdeFHIjmMpSTxXyYzZ"}
    values |= {"%-d": str(CHAT_DATE.day), "%-m": str(CHAT_DATE.month)}
    replacements = "".join(f" | replace('{directive}', '{value}')" for directive, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + replacements + " }}{% endmacro %}" + template
