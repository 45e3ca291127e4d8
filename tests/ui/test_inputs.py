"""An input counts also when the next one stopped its run before any callback."""

import pytest
from streamlit.testing.v1 import AppTest

from evalcore.config.study import Study
from evalcore.errors import EvalcoreError, Message
from evalcore.ui.labels import error_text
from evalcore.ui.server import app_file


def opened(name):
    return AppTest.from_file(str(app_file()), default_timeout=120).switch_page(f"pages/{name}.py").run()


def test_a_form_keeps_an_input_whose_callback_never_ran(workspace):
    page = opened("pretrain")
    page.session_state["pretrain.split_words"] = True  # as such a run leaves it
    page.text_input("pretrain.steps").set_value("4").run()
    assert not page.exception
    assert page.checkbox("pretrain.split_words").value is True
    assert page.session_state["forms"].widgets == {"pretrain.split_words": True, "pretrain.steps": "4"}


def test_a_choice_whose_callback_never_ran_is_kept_and_yields_to_a_later_one():
    def script():
        import streamlit as st

        from evalcore.ui import choices

        choices.begin("page")
        if st.button("First"):
            choices.choose("baseline", "a")
        st.text(choices.select_one("baseline", "Baseline", ["a", "b"]))

    page = AppTest.from_function(script, default_timeout=120).run()
    page.session_state["choice.baseline"] = "b"
    assert page.run().text[0].value == "b"
    assert page.button[0].click().run().text[0].value == "a"
    assert page.run().text[0].value == "a"


def test_a_users_text_in_a_message_is_not_reworded():
    with pytest.raises(EvalcoreError) as refusal:
        Study(name="s", recipes=[{"model": "m", "max_length": 2, "schedule": "max_length less than or equal to 5"}])
    assert error_text(refusal.value, ["Recipe 1"]) == "Recipe 1, Max length: should be at least 8, not 2."
    message = Message("the label '{}' needs `{skip_labels}`.", "max_length less than or equal to 5 {text}")
    assert error_text(EvalcoreError(message)) == (
        "the label 'max_length less than or equal to 5 {text}' needs Leave out rows labelled."
    )
