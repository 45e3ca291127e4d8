"""A chat is scored where the model gives its answer, and the same on every day."""

import shutil
from unittest import mock

import pytest
import transformers

from evalcore.models.chat import text_before_answer
from evalcore.results.loading import Results
from tests import inline

TURNS = "{% for turn in messages %}<{{ turn.role }}>{{ turn.content }}</>{% endfor %}"
WITH_A_SWITCH = (
    TURNS + "{% if add_generation_prompt %}<assistant>"
    "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}{% endif %}"
)
TEMPLATES = {
    "plain": (TURNS + "{% if add_generation_prompt %}<assistant>{% endif %}", "<user>Hi</><assistant>"),
    "with a switch": (WITH_A_SWITCH, "<user>Hi</><assistant><think></think>"),
    "always thinks": (
        TURNS + "{% if add_generation_prompt %}<assistant><think>\n{% endif %}",
        "<user>Hi</><assistant><think>\n\n</think>\n\n",
    ),
    "with channels": (
        TURNS.replace("{{ turn.content }}", "{{ '<final>' if turn.role == 'assistant' }}{{ turn.content }}")
        + "{% if add_generation_prompt %}<assistant>{% endif %}",
        "<user>Hi</><assistant><final>",
    ),
    "with the date": ("Today: {{ strftime_now('%d %b %Y') }}" + TURNS, "Today: 26 Jul 2024<user>Hi</><assistant>"),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_text_ends_where_the_answer_begins(shrunken, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(shrunken("llama"))
    tokenizer.chat_template, expected = TEMPLATES[name]
    assert text_before_answer(tokenizer, ["Hi"]) == expected


@pytest.mark.parametrize(("name", "is_changed"), [("with a switch", True), ("with the date", True), ("plain", False)])
def test_an_earlier_run_is_outdated_if_its_template_thinks_or_has_the_date(
    shrunken, workspace, tmp_path, monkeypatch, name, is_changed
):
    folder = shutil.copytree(shrunken("llama"), tmp_path / "chat")
    (folder / "chat_template.jinja").write_text(TEMPLATES[name][0])
    recipe = {"model": str(folder), "prompt": "{text}", "max_eval_rows": 2}
    with mock.patch("evalcore.training.checks.probe.prompt_fixes", return_value=[]):
        assert not inline.run(workspace, tasks=["sample_reviews"], recipes=[recipe]).runs[0].outdated
    monkeypatch.setattr("evalcore.results.outdated.RESULTS_VERSION", 99)
    assert bool(Results.load(workspace, ["s"]).runs[0].outdated) == is_changed
