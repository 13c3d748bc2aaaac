from pathlib import Path

from engine.examples import EXAMPLE_SET, EXAMPLE_SET_IMAGES, dataset_path
from engine.examples.shapes.images import LABELS
from engine.vision import read_dataset


def test_the_set_is_generated_once_and_again_if_a_file_is_lost(own_cache, monkeypatch):
    monkeypatch.setattr("engine.examples.labelled.EXAMPLE_SET_IMAGES", 4)
    folder = dataset_path(EXAMPLE_SET)
    dataset = read_dataset(folder)
    assert len(dataset.items) == 4 < EXAMPLE_SET_IMAGES and tuple(dataset.classes) == LABELS
    image = dataset.items[0].path
    data = image.read_bytes()
    written = image.stat().st_mtime_ns
    assert dataset_path(EXAMPLE_SET) == folder and image.stat().st_mtime_ns == written
    image.unlink()
    dataset_path(EXAMPLE_SET)
    assert image.read_bytes() == data


def test_the_users_own_folder_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(EXAMPLE_SET).mkdir()
    assert dataset_path(EXAMPLE_SET) == Path(EXAMPLE_SET)
