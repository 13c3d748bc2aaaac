from collections import Counter

import numpy as np
import pytest

from app.state.accuracy import requests
from app.state.accuracy.review import WHOLE_IMAGES
from tests.app.commands.test_evaluate_tasks import READER
from tests.app.driving import banners, close, command, drop, pick, press, settle, wait_for
from tests.app.profiling.pointing import panel
from tests.app.window import files
from tests.engine.formats.onnx.models import save
from tests.engine.vision import labelled


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)


def test_dropped_annotations_are_scored_and_the_worst_images_marked(window, tmp_path):
    drop(window, labelled.yolo(tmp_path, 12))
    settle(window)
    session, score = window.session, window.panels["Score"]
    assert score.isVisible() and len(score.table.rows) == 4 and not banners(window)
    assert session.models.model.head.labels[0] == "circle"
    press(score, "Use this threshold")
    assert session.viewer.selection.threshold == session.evaluating.scored.score.best_threshold
    view = panel(window, "Mistakes")
    view.kinds[WHOLE_IMAGES].click()
    settle(window)
    counts = Counter(each.path for each in session.review.scored.mistakes)
    worst = session.review.mistake.path
    assert len(session.review.mistakes) == 12 and counts[worst] == max(counts.values())
    captions = [each.caption for each in view.detail.canvas.painting.outlines.values()]
    assert sum(":" in text or "taken for" in text for text in captions) == counts[worst]


def test_variants_are_evaluated_together_and_their_scores_come_back(start, tmp_path, answer_dialog):
    window = start()
    pick(window.toolbar.precision, "fp16")
    settle(window)
    drop(window, labelled.coco(tmp_path, 8))
    settle(window)
    variants = panel(window, "Variants")
    shown = window.session.active.loaded
    variants.rest.trigger()
    settle(window)
    assert window.session.active.loaded is shown
    assert [row[1] for row in variants.table.rows] == ["fp32, 128x128", "fp16, 128x128"]
    assert (
        variants.advice.text().startswith("Take")
        and window.session.variant_list.rows[1].change is not None
    )
    assert len(window.panels["Trade-off"].chart.points) == 2
    answer_dialog(tmp_path / "a.html")
    variants.page.trigger()
    settle(window)
    assert "within noise" in (tmp_path / "a.html").read_text(encoding="utf-8")
    rows = [row[3:] for row in variants.table.rows]
    close(window)
    window = start()
    assert [row[3:] for row in panel(window, "Variants").table.rows] == rows
    assert window.session.evaluating.dataset


def test_a_cell_leads_to_its_pictures_and_the_best_preprocessing_is_one_click(start, tmp_path):
    for number in range(9):
        colour = list(files.COLOURS)[number % 3]
        files.picture(tmp_path / "set" / colour / f"{colour}{number}.png", colour)
    window = start(files.classifier(tmp_path), tmp_path / "set", channels="bgr")
    press(panel(window, "Score"), "Evaluate on set")
    settle(window)
    matrix = panel(window, "Confusion").matrix
    matrix.clicked.emit(matrix.model().index(0, 2))
    settle(window)
    view = window.panels["Mistakes"]
    assert view.isVisible() and view.scope.text() == "red as blue"
    assert [each.path.name[:3] for each in window.session.review.mistakes] == ["red"] * 3
    assert view.detail.text.text().startswith("label: red \N{MIDDLE DOT} blue")
    press(panel(window, "Preprocessing"), "Try the usual ones")
    settle(window)
    press(window.panels["Preprocessing"], "Use the selected one")
    settle(window)
    assert window.session.evaluating.scored.score.value == 1


def test_a_subset_is_chosen_and_its_score_is_there_at_the_next_start(start, tmp_path):
    for subset, count in ("train", 2), ("holdout", 1):
        for colour in files.COLOURS:
            for number in range(count):
                files.picture(tmp_path / "set" / subset / colour / f"{number}.png", colour)
    window = start(files.classifier(tmp_path))
    window.session.evaluating.open(tmp_path / "set")
    settle(window)
    assert "no validation subset" in window.panels["Score"].hint.text()
    press(window.panels["Score"], "train")
    settle(window)
    bar = window.panels["Data set"]
    assert bar.facts["Image count"].text() == "6 used, 0 ignored, 0 missing"
    pick(bar.subset, "holdout")
    settle(window)
    assert bar.facts["Folder"].text() == str(tmp_path / "set" / "holdout")
    assert [row.score.images for row in window.session.variant_list.rows] == [3]
    window.reveal("Score")
    figures = bar.card.figures.figures
    assert [each.caption.split()[0] for each in figures] == ["Top-1", "images", "mistakes"]
    close(window)

    window = start()
    score = panel(window, "Score")
    bar = window.panels["Data set"]
    assert not score.empty and len(score.table.rows) == 3
    assert (bar.card.figures.figures, bar.subset.value) == (figures, "holdout")
    assert "Evaluate again" in panel(window, "Confusion").title.text()
    close(window)

    files.picture(tmp_path / "set" / "holdout" / "red" / "new.png", "blue")
    assert panel(start(), "Score").empty  # The stored score is not that of the data set any more.


def test_an_evaluation_can_be_cancelled_and_a_failure_is_explained(window, tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "SLICE_S", 0)
    state = window.session.evaluating
    state.progressed.connect(command(window, "Cancel").trigger)
    drop(window, labelled.voc(tmp_path / "voc", 12))
    wait_for(lambda: state.fraction_done)
    settle(window)
    assert not state.running and not state.scored and state.fraction_done < 0.5
    drop(window, files.classifier(tmp_path))
    settle(window)
    press(panel(window, "Score"), "Evaluate")
    settle(window)
    assert "needs boxes" in window.panels["Score"].hint.text()


def test_the_window_compares_with_onnx_runtime(start, tmp_path):
    window = start(files.segmenter(tmp_path / "a.onnx"), files.picture(tmp_path / "a.png", "red"))
    press(panel(window, "Other runtimes"), "ONNX Runtime")
    settle(window)
    assert "It agrees with ONNX Runtime" in window.panels["Other runtimes"].card.details.text()


def test_a_folder_with_a_list_of_texts_is_scored(start, tmp_path):
    model = save(tmp_path, READER, w=(4, 3, 1, 1), b=np.float32([0, 99, 0, 0]))
    (tmp_path / "dict.txt").write_text("r\ng\nb")
    files.picture(tmp_path / "set" / "a.png", "red")
    (tmp_path / "set" / "gt.txt").write_text("a.png\trg")
    window = start(model, head="text", labels=tmp_path / "dict.txt")
    window.session.evaluating.open(tmp_path / "set")
    settle(window)
    panel(window, "Mistakes")
    assert [each.summary for each in window.session.review.mistakes] == ["'rg' read as 'r'"]
