from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest

import engine
from app.widgets.diagram.canvas import COMFORTABLE_ZOOM
from app.widgets.diagram.painting import area_of
from engine.examples import EXAMPLES
from engine.reports.diagram.colouring import UNSUPPORTED
from tests.app.driving import banners, close, command, drop, pick, press, settle, type_into
from tests.app.profiling.pointing import panel
from tests.app.window import files
from tests.engine.checking.networks import tangle


def click(window, title, line=0, how=QTest.mouseClick):
    canvas = window.graph.canvas
    box = next(box for box in canvas.diagram.boxes if box.group.title == title)
    canvas.centerOn(point := QPointF(box.x + box.width / 2, box.line_top(line) + 8))
    how(canvas.viewport(), Qt.MouseButton.LeftButton, pos=canvas.mapFromScene(point))
    settle(window)


def titles(window):
    return [box.group.title for box in window.graph.canvas.diagram.boxes]


def test_a_click_shows_a_layer_and_selects_it_everywhere(window):
    graph, profiles = panel(window, "Graph"), window.session.profiles
    press(graph, "Unfold all")
    settle(window)
    slowest = max(profiles.current.profile.layers, key=lambda step: step.ms)
    greens = {key: int(fill[3:5], 16) for key, fill in graph.canvas.fills.items()}
    # Steps of nearly the same time get the same colour, so several may be the darkest.
    darkest = [key for key, green in greens.items() if green == min(greens.values())]
    step_names = {box.group.key: box.group.title for box in graph.canvas.diagram.boxes}
    assert slowest.name in [step_names[key] for key in darkest] and len(darkest) < len(greens) / 2
    click(window, "stem.1.0", line=1)
    facts = dict(window.panels["Layer"].table.rows)
    assert facts["Output"] == "1x32x32x32" and "stride (2, 2)" in facts["Attributes"]
    assert facts["Weight"].startswith("32x16x3x3") and facts["Fused with"] == "stem.1.1, stem.1.2"
    assert facts["Kernel"] == profiles.current.profile.layers[profiles.step].kernel
    assert window.session.features.found[0].layer == profiles.selected == "stem.1.0"
    click(window, "body", how=QTest.mouseDClick)
    assert "body" in titles(window) and "body.1.0" not in titles(window)
    layers = panel(window, "Layers")
    pick(layers.grouping, "Block")
    totals = {row[1]: row[3] for row in layers.table.rows}
    steps = profiles.current.profile.layers
    assert totals["body"] == sum(step.ms for step in steps if step.name.startswith("body."))
    profiles.select("body.1.0")
    assert panel(window, "Graph").canvas.marked.group.title == "body.1.0"


def test_it_opens_on_the_whole_network_and_the_minimap_moves_the_view(window):
    graph = panel(window, "Graph")
    canvas = graph.canvas

    def shows_everything():
        boxes = canvas.diagram.boxes
        return all(canvas.visible_area.contains(area_of(box)) for box in boxes)

    assert shows_everything() and "body" in titles(window) and "body.1.0" not in titles(window)
    window.resize(1000, 600)
    settle(window)
    assert shows_everything()
    press(graph, "Unfold all")
    settle(window)
    last = canvas.diagram.boxes[-1]
    assert canvas.zoom >= COMFORTABLE_ZOOM and not canvas.visible_area.intersects(area_of(last))
    place = graph.minimap.to_map.map(area_of(last).center()).toPoint()
    QTest.mouseClick(graph.minimap, Qt.MouseButton.LeftButton, pos=place)
    assert canvas.visible_area.contains(area_of(last))
    press(graph, "Fold all")
    settle(window)
    assert shows_everything()
    command(window, "Edit layers").trigger()
    settle(window)
    assert "body.1.0" in titles(window)
    panel(window, "Layer")
    assert shows_everything() and "body.1.0" not in titles(window)


def test_two_models_are_compared_in_a_table_and_on_the_graph(window, tmp_path, answer_dialog):
    text = EXAMPLES["shapes"].definition.read_text().replace('weights = "shapes.safetensors"', "")
    text = text.replace('"relu", name = "neck.2"', '"silu", name = "neck.2"')
    text = text.replace(
        '{ type = "batchnorm", name = "body.1.1" }', '{ type = "tanh", name = "old" }'
    )
    (path := tmp_path / "earlier.toml").write_text(text)
    compare = panel(window, "Compare")
    answer_dialog(path)
    pick(compare.other, "Choose a model")
    settle(window)
    assert [row[:2] for row in compare.table.rows] == [
        ("removed", "old"),
        ("added", "body.1.1"),
        ("changed", "neck.2"),
    ]
    assert compare.table.rows[2][2:] == ("silu", "relu")
    compare.table.selectRow(0)
    settle(window)
    canvas = window.graph.canvas
    assert canvas.marked.group.title == "old" and canvas.marked.lines[0].right == "removed"
    assert canvas.fills[canvas.marked.group.key] == window.graph.legend.colours["removed"]
    panel(window, "Layer")
    assert "old" not in titles(window) and window.session.drawing.profile

    (broken := tmp_path / "broken.onnx").write_text("no model")
    answer_dialog(broken)
    pick(panel(window, "Compare").other, "Choose a model")
    settle(window)
    assert "broken.onnx" in banners(window) and compare.other.currentText() == "earlier.toml"


def test_search_steps_through_matches_and_errors_colour_after_verify(window):
    graph = panel(window, "Graph")
    type_into(graph.search, "PWCONV")
    settle(window)
    assert graph.found.text() == "2 of 4" and window.panels["Layer"].name.text() == "mix.2.0"
    pick(graph.measure, "Error")
    assert not graph.canvas.fills
    press(graph, "Verify")
    press(graph, "Unfold all")
    settle(window)
    assert len(graph.canvas.fills) == len(window.session.profiles.current.profile.layers)


def test_a_refused_model_is_drawn_and_the_open_one_stays(window, tmp_path):
    drop(window, tangle(tmp_path / "odd.onnx", 40, odd="Mod2"))
    settle(window)
    canvas = window.graph.canvas
    assert canvas.isVisible() and canvas.fills[canvas.marked.group.key] == UNSUPPORTED
    assert canvas.marked.group.title == "n20" and "Mod2" in banners(window)
    press(window.graph, "Close")
    settle(window)
    assert "stem" in titles(window) and window.session.active.variant


def test_a_stack_is_built_undone_saved_and_run(window, tmp_path, answer_dialog):
    command(window, "New layer stack").trigger()
    editor = panel(window, "Editor")
    editor.kinds.aboutToShow.emit()
    next(each for each in editor.kinds.actions() if each.text() == "maxpool2d").trigger()
    settle(window)
    kernel = editor.form.fields["kernel"]
    below_row = kernel.mapTo(
        editor.table.viewport(), QPoint()
    ).y() - editor.table.rowViewportPosition(1)
    assert next(iter(editor.form.fields)) == "kernel" and 0 < below_row < 2 * kernel.height()
    assert kernel.isVisible() and not editor.form.fields["name"].isVisible()
    type_into(kernel, "4x2")
    type_into(editor.shape, "3 32 32")
    settle(window)
    assert editor.table.rows[1][:3] == ("maxpool1", "maxpool2d", "16x4x8") and "maxpool1" in titles(
        window
    )
    assert "needs 618 floats" in editor.totals.text()
    type_into(editor.form.fields["kernel"], "big")
    settle(window)
    assert "'kernel' cannot be" in editor.problem.text()
    for name in "Undo", "Move up", "Remove", "Undo":
        editor.commands[name].trigger()
    answer_dialog(path := tmp_path / "mine.toml")
    press(editor, "Save and run")
    settle(window)
    kinds = [node.op.kind for node in engine.load(path).graph.nodes]
    assert kinds[:3] == ["maxpool2d", "conv2d", "relu"] and "timing only" in window.windowTitle()
    assert window.session.profiles.current.profile.model.name == "mine"


def test_weights_that_do_not_fit_leave_timing_only_and_unsaved_work_comes_back(start, tmp_path):
    path = files.classifier(tmp_path)
    path.write_text(path.read_text().replace("units = 3", "units = 3, bias = false"))
    window = start(path)
    assert window.session.active.loaded.model.timing_only and "do not fit" in banners(window)
    command(window, "Edit layers").trigger()
    editor = panel(window, "Editor")
    assert "needs 9 floats, and the file has 12" in editor.totals.text()
    editor.table.selectRow(1)
    pick(editor.form.fields["bias"], "true")
    close(window)
    window = start()
    press(panel(window, "Editor"), "Save and run")
    settle(window)
    assert not window.session.active.loaded.model.timing_only
