from pathlib import Path

import pytest

from engine.errors import InputError
from engine.vision.inputs.sources import find_sources, is_input_list


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def paths(*names):
    return [source.path for source in find_sources(names)]


def test_a_folder_gives_its_pictures_in_order(tmp_path, caplog):
    pictures = touch(tmp_path, "a.JPG", "b/c.heic", "b/d/e.png", "f.webp")
    touch(tmp_path, "._a.JPG", ".cache/g.png", "a.txt", "clip.mp4")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert paths(tmp_path) == pictures
    assert "not its 1 video" in caplog.text


def test_a_folder_without_pictures(tmp_path):
    with pytest.raises(InputError, match="no images"):
        find_sources([tmp_path])
    tensors = touch(tmp_path, "a.raw", "b.npy")
    assert paths(tmp_path) == tensors


def test_kinds():
    sources = find_sources(["ones", "./ones", "a.MP4", "a.npy", "a.raw", "x" * 300])
    assert [s.kind for s in sources] == ["ones", "picture", "video", "tensor", "tensor", "picture"]


def test_a_list_as_people_write_it(tmp_path):
    expected = touch(tmp_path, "a.jpg", "sub/b c.jpg", "sub/Größe #1.png", "d.jpg", "more/e.jpg")
    lines = [
        "a.jpg",
        "",
        "# a comment",
        ' "sub\\b c.jpg" ',
        "sub/Größe #1.png",
        f"{expected[3]} # d",
    ]
    (listing := tmp_path / "LIST.TXT").write_text("\r\n".join([*lines, "more"]), "utf-8-sig")
    assert paths(listing) == expected
    assert is_input_list(listing)


def test_labels_are_no_list(tmp_path):
    (path := tmp_path / "labels.txt").write_text("cat\ndog\n")
    assert not is_input_list(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"# none\n", "lists no files"), ("a.jpg".encode("utf-16"), "UTF-8"), (b"a\0.\0", "UTF-8")],
)
def test_a_bad_list(tmp_path, content, cause):
    (path := tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        find_sources([path])
    with pytest.raises(InputError, match=r"No such file|cannot find|not found"):
        find_sources([tmp_path / "absent.txt"])


def test_a_folder_gives_all_its_pictures_or_says_what_it_does_not(tmp_path, caplog):
    for name in "a.jpg", "b.mpo", "c.dng", "a.txt":
        (tmp_path / name).touch()
    assert [source.path.name for source in find_sources([tmp_path])] == ["a.jpg", "b.mpo"]
    assert "1 file of another type" in caplog.text and "c.dng" in caplog.text


def test_a_list_may_start_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data/obj").mkdir(parents=True)
    (tmp_path / "data/obj/a.jpg").touch()
    (tmp_path / "data/train.txt").write_text("data/obj/a.jpg\nobj/a.jpg\n")
    assert [s.path for s in find_sources(["data/train.txt"])] == [Path("data/obj/a.jpg")] * 2
