"""An input counts also when the next one stopped its run before any callback."""

from streamlit.testing.v1 import AppTest

from evalcore.ui.labels import in_page_words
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
        st.text(choices.one("baseline", "Baseline", ["a", "b"]))

    page = AppTest.from_function(script, default_timeout=120).run()
    page.session_state["choice.baseline"] = "b"
    assert page.run().text[0].value == "b"
    assert page.button[0].click().run().text[0].value == "a"
    assert page.run().text[0].value == "a"


def test_a_users_text_in_a_message_is_not_reworded():
    line = "the label 'less than or equal to 5' should be less than or equal to 5"
    assert in_page_words(line) == "the label 'less than or equal to 5' should be at most 5"
