"""Finding text with DB, and reading it with CTC."""

import numpy as np
import pytest

import engine
from engine.formats import adjust, write_onnx
from engine.output_settings import BoxTable, Head
from engine.vision.inputs.images import read_image
from engine.vision.preprocessing.fitting import fit_image
from tests.engine.formats.onnx.models import save
from tests.engine.vision.making import model_of
from tests.engine.vision.test_heads import read
from tests.engine.vision.test_points import crop, record, results


def test_pp_ocr_finds_a_sign(shared, device):
    path = shared("onnx/ppocr-v4-det")
    assert engine.load(path).image_shape == (736, 736, 3)
    model = engine.load(path, input_size=(384, 640), resize="stretch")
    photo = read_image(shared("datasets/coco-val/images/000000460229.jpg"))
    (result,) = results(model, device, photo)
    best = result.as_dict()["detections"][0]
    assert (best["label"], best["score"]) == ("text", pytest.approx(0.928, abs=0.01))
    expected = [(69, 145), (269, 150), (267, 242), (67, 238)]
    np.testing.assert_allclose(best["corners"], expected, atol=2)


def test_pp_ocr_reads_a_word_with_its_own_alphabet(shared, device):
    model = engine.load(shared("onnx/ppocr-v4-rec"))
    assert not any(note.is_warning for note in model.explanations)
    word = crop(shared, 553664, 45, 95, 275, 152)
    (padded,) = results(model, device, word)
    # The crop ends in a full stop before a shelf, which ONNX Runtime too takes for a letter.
    assert padded.as_dict()["text"][:-1] == "Anywhere" and padded.as_dict()["score"] > 0.9
    (stretched,) = results(adjust(model, resize="stretch"), device, word)
    assert stretched.as_dict()["text"] == "Anywhere"


def test_a_box_grows_by_its_area_over_its_perimeter():
    plane = np.zeros((1, 1, 32, 64))
    plane[..., 10:21, 10:41] = 0.8
    plane[..., 28, 2:60] = 0.9  # A line of one pixel is too thin for text.
    (found,) = record(Head("text-boxes"), plane)["detections"]
    assert found["score"] == pytest.approx(0.8)
    np.testing.assert_allclose(found["corners"], [(4, 4), (46, 4), (46, 26), (4, 26)], atol=0.01)
    assert record(Head("text-boxes"), plane * 0)["detections"] == []


def steps(classes, count=5):
    return np.eye(count)[classes][None]


def test_ctc_drops_repeats_and_then_blanks():
    first = steps([0, 1, 1, 0, 1, 4, 2, 2, 0, 0])
    last = steps([4, 0, 0, 4, 0, 3, 1, 1, 4, 4])
    for labels, output in (
        ("abc", first), ("abc ", first), ("-abc ", first), ("abc ", last),
        ("abc", first.transpose(1, 0, 2)), ("abc", first.transpose(0, 2, 1)), ("abc", 30 * first),
    ):  # fmt: skip
        found = record(Head("text", tuple(labels)), output)
        assert (found["text"], found["score"]) == ("aa b", 1)
    stated = Head("text", tuple("abcd"), table=BoxTable(background="last"))
    assert record(stated, first)["text"] == "ababca"
    assert record(Head("text", tuple("abc")), steps([0, 0, 0]))["text"] == ""
    assert "needs its alphabet" in read(Head("text"), first).error
    assert "needs its alphabet" in read(Head("text", ("a", "b")), first).error


def recogniser(folder, classes, size="32,W"):
    text = f"""(float[1,1,{size}] x) => (float[1,T,{classes}] y) {{
        c = Conv<strides = [32, 4]>(x, w) m = ReduceMean<axes = [2], keepdims = 0>(c)
        t = Transpose<perm = [0, 2, 1]>(m) y = Softmax(t) }}"""
    return save(folder, text, w=(classes, 1, 32, 4))


ALPHABET = "#0123456789 ,:é字"


@pytest.mark.parametrize(
    "text", ["\n".join(ALPHABET), "\ufeff" + "\r\n".join(ALPHABET) + "\r\n\r\n", ALPHABET + "\n"]
)
def test_a_dictionary_beside_the_model_keeps_every_character(text, tmp_path):
    path = recogniser(tmp_path, len(ALPHABET) + 1)
    assert "its alphabet is missing" in " ".join(engine.load(path).notes)
    (tmp_path / "en_dict.txt").write_bytes(text.encode())
    (tmp_path / "other_dict.txt").write_text("a\nb")
    model = engine.load(path)
    assert (model.head.kind, model.head.labels) == ("text", tuple(ALPHABET))
    assert model.image_shape == (320, 32, 1) and model.preprocessing.mean == (0.5,)
    engine.save_definition(model, tmp_path / "saved.toml")
    write_onnx(model, tmp_path / "exported.onnx")
    for name in "saved.toml", "exported.onnx":
        assert engine.load(tmp_path / name).head == model.head
    with pytest.raises(engine.Error, match=r"2 labels in other_dict.txt.* finds 16"):
        engine.load(path, labels=tmp_path / "other_dict.txt")


def test_37_classes_get_crnns_alphabet_as_a_stated_guess(tmp_path):
    model = engine.load(recogniser(tmp_path, 37, size="H,W"))
    assert model.image_shape == (320, 48, 1)
    assert "".join(model.head.labels).endswith("89abcdefghijklmnopqrstuvwxyz")
    assert model.assumes("labels")


def test_a_square_input_is_no_line_of_text(tmp_path):
    assert engine.load(recogniser(tmp_path, 37, size="64,64")).head.kind == "raw"


@pytest.mark.parametrize(("width", "used"), [(21, 42), (100, 64)])
def test_a_line_fills_the_height_and_is_squeezed_only_if_too_long(width, used):
    model = model_of((1, 3, 16, 64), resize="fit-height", fill=0)
    pixels, _ = fit_image(np.full((8, width, 3), 200, np.uint8), model)
    assert (pixels[:, :used] == 200).all() and not pixels[:, used:].any()
