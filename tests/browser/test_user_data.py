import io
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.store.resolved_inputs import load_stored_study
from tests.browser import driver as d
from tests.store.test_outdated import unpack
from tests.support import HOSTILE, ROOT, TINY

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_own_data_and_imported_predictions_from_upload_to_report(browser, url, workspace, tmp_path):
    sample = ROOT / "evalcore" / "data" / "sample" / "reviews"
    train, dev = (pd.read_csv(sample / name, sep="\t") for name in ("train.tsv", "dev.tsv"))
    dev.loc[0, "sentence"] = HOSTILE
    for name, rows in {"mine": train, "dev": dev}.items():
        table = pd.DataFrame({"Review": rows["sentence"], "Class": rows.index % 3, "Mood": rows["label"]})
        table.to_csv(tmp_path / f"{name}.csv", sep=";", index=False, encoding="utf-16")
    for seed in (1, 2):
        pd.DataFrame({"prediction": dev["label"].shift(seed).bfill()}).to_csv(
            tmp_path / f"mine-{seed}.csv", index=False
        )

    page = d.open_empty_form(browser, url)
    dialog = d.start_with_own_data(page, tmp_path / "mine.csv", tmp_path / "dev.csv", rate="3e-4")
    expect(dialog).to_contain_text("480 rows: 480 train, 200 validation.")
    expect(d.widget(page, "Label")).to_have_value("Class")
    d.pick(page, "Label", "Mood")
    d.press(page, "Add to the study")
    d.press(page, "Import predictions")
    dialog.locator("input[type=file]").set_input_files([tmp_path / f"mine-{seed}.csv" for seed in (1, 2)])
    d.fill(page, "Recipe name", HOSTILE, -1)
    d.press(page, "Add as a recipe")
    expect(d.lead(page)).to_contain_text("2 runs from imported files")
    d.launch(page, 2)
    expect(d.lead(page)).to_have_text("All 4 runs are done.")
    assert load_stored_study(workspace, "my-study")[0].data["mine"].label == "Mood"

    d.go(page, "Compare")
    assert d.verdicts(page)[HOSTILE] == ["no verdict"]  # Shifted labels say nothing about their rows.
    assert "two seeds cannot show whether a run that learned nothing is typical" in d.hovers(page)[HOSTILE][0]
    assert "Imported: predictions made by another tool" in d.hovers(page)[HOSTILE][0]
    d.go(page, "Geometry")
    assert {trace["name"] for trace in d.traces(page, "by-layer")} == {TINY.split("/")[1], "before fine-tuning"}

    d.go(page, "Examples")
    page.locator(".st-key-swap button:visible").click()
    d.settle(page)
    expect(page.locator(".ec-card")).to_have_count(15)
    assert page.locator(".ec-card").first.text_content().count("2 of 2 right") == 1
    d.press(page, "Confusion")
    counts = d.traces(page, "confusion", ".hm")[0]["text"]
    assert (counts[0][0] + counts[1][1]) / 2 == pytest.approx(evalcore.table("my-study")["mine"].iloc[0])
    d.press(page, "Calibration")
    assert sum(d.traces(page, "calibration")[1]["customdata"]) == 400
    d.press(page, "Where the gap lies")
    assert list(d.table(page, "slices"))[-1] in ("all rows", "the rest")
    for view, words in {
        "Flips between seeds": "right under some seeds",
        "Always wrong": "every one of 4 runs",
        "All": "All 200",
    }.items():
        page.get_by_role("radio", name=view, exact=True).click()
        expect(d.lead(page)).to_contain_text(words)
    d.fill(page, "Search", "<SCRIPT>")
    expect(page.locator(".ec-card p")).to_have_text([HOSTILE])

    d.go(page, "Export")
    d.pick(page, "Format", "A chart")
    for kind, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        d.press(page, kind)
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download", exact=True).click()
        assert saved.value.path().read_bytes().startswith(start)
    d.pick(page, "Format", "Markdown")
    d.open_options(page)
    d.press(page, "Rename")
    page.get_by_role("textbox", name="Name 1").fill("Ours")
    page.keyboard.press("Enter")
    expect(page.locator(".ec-results tbody th").first).to_have_text("Ours")
    page.keyboard.press("Escape")
    d.settle(page)
    assert "| Ours | **" in d.export(page, "Markdown table")
    (tmp_path / "report.html").write_text(d.export(page, "HTML report"), encoding="utf-8")

    report, events = browser.new_page(), []
    report.on("request", lambda request: events.append(request.url))
    report.on("dialog", lambda alert: events.append("alert") or alert.dismiss())
    report.goto((tmp_path / "report.html").as_uri())
    expect(report.locator("#chart-1 .point")).to_have_count(2)
    assert list(d.table(report)) == ["Ours", HOSTILE]
    assert report.locator("#chart-1 .ytick text").last.text_content().startswith(HOSTILE[:20])
    with report.expect_download() as saved:
        report.get_by_role("button", name="PNG", exact=True).first.click()
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")
    assert [event for event in events if not event.startswith(("file:", "data:", "blob:"))] == []


@pytest.mark.slow
def test_a_glue_submission(browser, url, workspace, data_dir):
    settings = {"epochs": 1, "max_train_rows": 64, "max_eval_rows": 20, "max_length": 24}
    evalcore.run(
        evalcore.Study(name="s", tasks=["rte", "stsb", "cola"], seeds=[1], training=settings, recipes=[TINY]),
        data_dir=data_dir,
    )
    page = d.open_page(browser, f"{url}/export?export=glue")
    d.press(page, "Predict the test sets")
    expect(d.lead(page)).to_have_text("All 3 runs are done.")
    name = f"{TINY.split('/')[1]}, GLUE submission"
    assert sorted(evalcore.scores(name)["value"]) == sorted(evalcore.scores("s")["value"])  # the very same models
    d.go(page, "Export")
    d.pick(page, "Format", "GLUE submission")
    expect(page.locator(".ec-notes").last).to_contain_text("The leaderboard also wants SST-2.tsv, MRPC.tsv")
    with zipfile.ZipFile(d.downloaded(page, "Download").path()) as archive:
        files = {name: pd.read_csv(io.BytesIO(archive.read(name)), sep="\t") for name in archive.namelist()}
    assert {name: rows["index"].tolist() for name, rows in files.items()} == {
        name: list(range(count)) for name, count in {"RTE.tsv": 3000, "STS-B.tsv": 1379, "CoLA.tsv": 1063}.items()
    }
    assert set(files["RTE.tsv"]["prediction"]) <= {"entailment", "not_entailment"}
    assert set(files["CoLA.tsv"]["prediction"]) <= {0, 1}
    assert files["STS-B.tsv"]["prediction"].between(0, 5).all()


@pytest.mark.slow
def test_an_ambiguous_file_offers_its_choices_beside_a_preview(browser, url, workspace, tmp_path):
    texts = [f"Message {index} of the file" for index in range(60)]
    rows = {"text": texts, "customer": [index % 20 for index in range(60)], "label": ["a/b", "a", "b"] * 20}
    pd.DataFrame(rows | {"flag": ["odd", "even", "N/A"] * 20}).to_csv(tmp_path / "mine.csv", index=False)
    page = d.open_empty_form(browser, url)
    d.press(page, "Add your own data")
    dialog = page.get_by_role("dialog")
    d.fill(page, "Training file, as a path", str(tmp_path / "mine.csv"))
    expect(dialog).to_contain_text("'a/b' could be one class or several labels. Choose under Kind.")
    expect(dialog.get_by_test_id("stDataFrame")).to_have_count(1)
    d.pick(page, "Kind", "multilabel")
    d.fill(page, "Between labels", "/")
    expect(dialog).to_contain_text("60 rows: 48 train, 12 validation.")
    d.pick(page, "Labels", "flag")
    d.pick(page, "Kind", "classification")
    expect(dialog).to_contain_text("the label 'n/a' may mark rows as unlabelled")
    d.pick(page, "Leave out rows labelled", "N/A")
    d.pick(page, "Positive class", "even")
    d.pick(page, "Group", "customer")
    expect(dialog).to_contain_text("Its F1 is that of even.")
    d.press(page, "Add to the study")
    d.pick(page, "Model", "tfidf")
    d.launch(page, 1)
    study, resolved = load_stored_study(workspace, "my-study")
    written = DatasetConfig(train=str(tmp_path / "mine.csv"), label="flag", skip_labels=["N/A"], group="customer")
    assert study.data["mine"].positive == "even"
    assert resolved.data["mine"].fingerprint == load_and_store_user_data("mine", written, tmp_path / "data").fingerprint


def test_one_click_retrains_outdated_runs_also_from_a_second_tab(browser, url, workspace, tmp_path):
    unpack(workspace, tmp_path)
    page, second = (d.open_page(browser, f"{url}/{name}?study=shuffled") for name in ("compare", "runs"))
    assert "Outdated" in d.hovers(page)["theirs"][0]
    d.double_click(page, "Retrain them")
    expect(page.locator(".ec-results")).to_contain_text("85.0")
    assert "Outdated" not in d.hovers(page)["theirs"][0]
    expect(second.get_by_role("button", name="Retrain them")).to_have_count(0)


@pytest.mark.slow
def test_seeds_come_from_the_uploaded_files_and_a_card_says_where_its_row_is(browser, url, workspace, tmp_path):
    rows = pd.DataFrame({"id": [f"T{row}" for row in range(40)], "text": [f"ticket {row}" for row in range(40)]})
    rows["label"] = ["bug", "billing"] * 20
    rows[:20].to_csv(tmp_path / "mine.csv", index=False)
    rows[20:].to_csv(tmp_path / "dev.csv", index=False)
    seeds = [0, 13, 42, 100, 2024]
    files = [tmp_path / f"bert-v2 (seed {seed}).csv" for seed in seeds]
    for wrong, file in enumerate(files, start=1):
        answers = rows[20:].assign(prediction=[*rows["label"][1 : wrong + 1], *rows["label"][20 + wrong :]])
        answers[["id", "prediction"]][::-1].to_csv(file, index=False)

    page = d.open_empty_form(browser, url)
    dialog = d.start_with_own_data(page, tmp_path / "mine.csv", tmp_path / "dev.csv", rate="3e-4")
    d.press(page, "Add to the study")
    d.press(page, "Import predictions")
    d.upload(dialog, files)
    expect(dialog).to_contain_text("seed 2024 is")
    d.press(page, "Add as a recipe")
    d.remove(page, "recipe", 1)
    expect(d.main(page)).to_contain_text("joined to the rows by 'id'")
    d.launch(page, 5)
    runs = evalcore.scores("my-study").query("metric == 'accuracy'")
    assert dict(zip(runs["seed"], runs["value"], strict=True)) == dict(zip(seeds, [95, 90, 85, 80, 75], strict=True))

    d.go(page, "Examples")
    d.press(page, "Always wrong")
    expect(page.locator(".ec-card")).to_contain_text(["dev.csv, line 2"])
    expect(page.locator(".ec-card")).to_contain_text(["T20"])
