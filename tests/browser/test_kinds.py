import io

import pandas as pd
import pytest
from playwright.sync_api import expect
from seqeval.metrics import f1_score as entity_f1
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import evalcore
from evalcore.store.resolved_inputs import load_stored_study
from tests.browser import driver as d
from tests.support import HOSTILE, TINY, TOPICS, tagged_sentences, topic_rows

pytestmark = pytest.mark.browser


def tagging(folder):
    """Writes the training, validation and predictions files, and gives their ending and the predictions' score."""
    sentences = tagged_sentences(80)
    sentences[60][0][0] = "<script>alert(1)</script>"
    said = [(words, [tag if "person" in tag else "O" for tag in tags]) for words, tags in sentences[60:]]
    for name, rows in {"mine": sentences[:60], "dev": sentences[60:], "theirs": said}.items():
        text = "\n\n".join("\n".join(map("{}\t{}".format, *row)) for row in rows)
        (folder / f"{name}.conll").write_text(text)
    return "conll", entity_f1([tags for _, tags in sentences[60:]], [tags for _, tags in said])


def multilabel(folder):
    rows = topic_rows(80)
    rows.loc[60, "text"] = HOSTILE
    gold, said = rows["labels"][60:], rows["labels"][60:].str[:1]
    rows = rows.assign(labels=rows["labels"].map("|".join))
    for name, frame in {"mine": rows[:60], "dev": rows[60:], "theirs": said.str[0].rename("prediction")}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return "csv", f1_score(*map(MultiLabelBinarizer(classes=TOPICS).fit_transform, (gold, said)), average="macro")


@pytest.mark.slow
@pytest.mark.parametrize("write", [tagging, multilabel])
def test_a_kind_from_upload_to_export(browser, url, workspace, tmp_path, write):
    ending, score = write(tmp_path)
    page = d.open_empty_form(browser, url)
    dialog = d.start_with_own_data(page, tmp_path / f"mine.{ending}", tmp_path / f"dev.{ending}", rate="3e-3")
    expect(dialog).to_contain_text("60 rows: 60 train, 20 validation.")
    expect(dialog).to_contain_text("Read as ascii.")
    expect(d.widget(page, "Kind")).to_have_value(write.__name__)
    d.press(page, "Add to the study")
    d.press(page, "Import predictions")
    dialog.locator("input[type=file]").set_input_files(tmp_path / f"theirs.{ending}")
    d.settle(page)
    d.press(page, "Add as a recipe")
    d.launch(page, 2)
    expect(d.lead(page)).to_have_text("All 3 runs are done.")
    assert load_stored_study(workspace, "my-study")[0].data["mine"].kind == write.__name__
    assert evalcore.table("my-study").at["imported", "mine"] == pytest.approx(100 * score)

    d.go(page, "Compare")
    assert d.table(page)["imported"][0].startswith(f"{100 * score:.1f}")
    d.go(page, "Seeds")
    d.go(page, "Geometry")
    assert {trace["name"] for trace in d.traces(page, "by-layer")} == {TINY.split("/")[1], "before fine-tuning"}
    d.go(page, "Examples")
    for view in ("Confusion", "Flips between seeds"):  # These rows have no single class, and the import has one run.
        expect(page.get_by_role("radio", name=view)).to_have_count(0)
    for view in ("By class", "Where the gap lies", "Always wrong", "All"):
        page.get_by_role("radio", name=view, exact=True).click()
        d.settle(page)
    d.fill(page, "Search", "<SCRIPT>")
    expect(page.locator(".ec-card p")).to_contain_text(["<script>alert(1)</script>"])
    d.go(page, "Export")
    exported = pd.read_csv(io.StringIO(d.export(page, "Every prediction")))
    assert exported.groupby("recipe").size().to_dict() == {TINY.split("/")[1]: 40, "imported": 20}
