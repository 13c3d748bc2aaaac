"""Every layout gives its validation subset alone, from whichever of its paths is given."""

import json
import shutil
from pathlib import Path

import pytest

from engine.errors import InputError
from engine.formats import sort_paths
from engine.vision import SubsetError, read_dataset
from engine.vision.datasets.dataset import Counts
from tests.engine.vision.datasets import writing as w
from tests.engine.vision.datasets.writing import assert_is

BOTH = "train", "val"
LAYOUTS = {}


def layout(*ways):
    """Register a function that writes `set`. Each way is a path, or a path and annotations."""

    def register(write):
        LAYOUTS[write.__name__] = write, ("set", *ways)
        return write

    return register


@layout("set/images", "set/images/val", "set/labels", "set/labels/val", "set/labels/val/p 0.v1.txt",
        "set/images|set/labels", "set|set/labels/val", "set/images/val|set/labels")  # fmt: skip
def yolo_without_yaml():
    for subset in BOTH:
        w.images(f"set/images/{subset}", subset)
        w.yolo(f"set/labels/{subset}", subset)
    w.names("set/classes.txt")


@layout("set/data.yaml", "set/images", "set/images/val", "set/labels", "set/images|set/data.yaml")
def ultralytics():
    yolo_without_yaml()
    Path("set/classes.txt").unlink()
    w.data_yaml("set/data.yaml", "path: ../datasets/x\ntrain: images/train\nval: images/val\ntest:")
    w.image("set/runs/val/exp/val_batch0.jpg")


@layout("set/images", "set/images|set/data.yaml", "set/images/b")
def yaml_with_folders_of_any_name():
    for subset, folder in zip(BOTH, "ab", strict=True):
        w.images(f"set/images/{folder}", subset)
        w.yolo(f"set/labels/{folder}", subset)
    w.data_yaml("set/data.yaml", "train: images/a\nval: [images/b]")


@layout()
def yaml_whose_entries_hold_both_subsets():
    yolo_without_yaml()
    w.data_yaml("set/data.yaml", "train: images\nval: images")


@layout("set/data.yaml")
def yaml_whose_val_is_null():
    yolo_without_yaml()
    w.data_yaml("set/data.yaml", "train: images/train\nval: null")


@layout("set/val", "set/val/images", "set/val/labels")
def subsets_above_images_and_labels():
    for subset in BOTH:
        w.images(f"set/{subset}/images", subset)
        w.yolo(f"set/{subset}/labels", subset)
    w.names("set/classes.txt")


@layout()
def names_among_the_training_labels():
    yolo_without_yaml()
    Path("set/classes.txt").rename("set/labels/train/classes.txt")


@layout("set/images/val")
def images_that_are_linked():
    yolo_without_yaml()
    Path("set/images").rename("store")
    Path("set/images").symlink_to(Path("store").absolute())


@layout("set/val")
def training_at_the_top():
    for subset, folder in zip(BOTH, ("set", "set/val"), strict=True):
        w.images(f"{folder}/images", subset)
        w.yolo(f"{folder}/labels", subset)
    w.names("set/classes.txt")


@layout("set/Images", "set/Labels", "set/Images/Val")
def capital_letters():
    for subset in BOTH:
        w.images(f"set/Images/{subset.title()}", subset, suffix=".JPG")
        w.yolo(f"set/Labels/{subset.title()}", subset, suffix=".TXT")
    w.names("set/Labels/Classes.txt")


@layout("set/val_images", "set/val_labels")
def subsets_in_the_folders_names():
    for subset in BOTH:
        w.images(f"set/{subset}_images", subset)
        w.yolo(f"set/{subset}_labels", subset)
    w.names("set/classes.txt")


@layout("set/images", "set/labels/val")
def only_the_labels_are_divided():
    for subset in BOTH:
        w.images("set/images", subset, prefix=subset[0])
        w.yolo(f"set/labels/{subset}", subset, prefix=subset[0])
    w.names("set/classes.txt")


@layout("set/images/val")
def only_the_images_are_divided():
    for subset in BOTH:
        w.images(f"set/images/{subset}", subset, prefix=subset[0])
        w.yolo("set/labels", subset, prefix=subset[0])
    w.names("set/classes.txt")


@layout("set/cars-val")
def subsets_with_longer_names():
    for subset in BOTH:
        w.images(f"set/cars-{subset}/images", subset)
        w.yolo(f"set/cars-{subset}/labels", subset)
    w.names("set/classes.txt")


@layout("set/valid")
def roboflow_darknet():
    for subset, folder in zip(BOTH, ("set/train", "set/valid"), strict=True):
        w.images(folder, subset)
        w.yolo(folder, subset)
        w.names(f"{folder}/_darknet.labels")
    w.write("set/README.roboflow.txt", "Exported on a Monday.")


@layout("set/obj_Validation_data", "set/Validation.txt")
def cvat_yolo():
    for subset, name in zip(BOTH, ("Train", "Validation"), strict=True):
        w.images(f"set/obj_{name}_data", subset)
        w.yolo(f"set/obj_{name}_data", subset)
        w.listing(f"set/{name}.txt", subset, f"data/obj_{name}_data/{{}}.jpg")
    w.names("set/obj.names")
    w.write("set/obj.data", "classes = 3\nnames = data/obj.names\n")


@layout()
def cvat_yolo_without_lists():
    cvat_yolo()
    for name in "Train", "Validation":
        Path(f"set/{name}.txt").unlink()


@layout("set/data.yaml", "set/images")
def cvat_ultralytics():
    for subset, name in zip(BOTH, ("Train", "Validation"), strict=True):
        w.images(f"set/images/{name}", subset)
        w.yolo(f"set/labels/{name}", subset)
        w.listing(f"set/{name}.txt", subset, f"data/images/{name}/{{}}.jpg")
    w.data_yaml("set/data.yaml", "Train: Train.txt\nValidation: Validation.txt\npath: .")


@layout("set/valid.txt")
def darknet_lists_of_another_computer():
    for subset, name in zip(BOTH, ("train", "valid"), strict=True):
        w.images("set/obj", subset, prefix=subset[0])
        w.yolo("set/obj", subset, prefix=subset[0])
        w.listing(f"set/{name}.txt", subset, f"C:\\darknet\\data\\obj\\{subset[0]}{{}}.jpg")
    w.names("set/obj.names")


@layout("set/JPEGImages", "set/Annotations", "set/ImageSets/Main/Validation.txt",
        "set/JPEGImages|set/Annotations", "set/Annotations/tp 0.v1.xml")  # fmt: skip
def cvat_voc():
    for subset, name in zip(BOTH, ("Train", "Validation"), strict=True):
        w.images("set/JPEGImages", subset, prefix=subset[0])
        w.voc("set/Annotations", subset, prefix=subset[0])
        w.listing(f"set/ImageSets/Main/{name}.txt", subset, subset[0] + "{}")
        w.listing(f"set/ImageSets/Main/star_{name}.txt", subset, subset[0] + "{}  1")


@layout("set/VOCdevkit/VOC2012")
def voc_as_it_is_unpacked():
    cvat_voc()
    Path("set").rename("VOC2012")
    shutil.move("VOC2012", w.write("set/VOCdevkit/.DS_Store").parent)


@layout("set/images/val", "set/annotations", "set/annotations/val")
def voc_in_subset_folders():
    for subset in BOTH:
        w.images(f"set/images/{subset}", subset)
        w.voc(f"set/annotations/{subset}", subset, root='annotation xmlns="urn:voc"')


@layout("set/JPEGImages", "set/Annotations")
def voc_partly_in_subfolders():
    w.images("set/JPEGImages", "val")
    w.voc("set/Annotations", "val")
    shutil.move("set/Annotations/p 1.v1.xml", w.write("set/Annotations/later/.keep").parent)


@layout()
def voc_files_that_were_renamed():
    w.images("set", "val")
    w.voc("set", "val")
    for number, file in enumerate(Path("set").glob("*.xml")):
        file.rename(f"set/{number}.xml")


@layout("set/photos")
def voc_beside_a_folder_of_any_name():
    w.images("set/photos", "val")
    w.voc("set/Annotations", "val")


@layout("set/val2017", "set/annotations", "set/annotations/instances_val2017.json",
        "set/val2017|set/annotations/instances_val2017.json")  # fmt: skip
def coco():
    for subset in BOTH:
        w.images(f"set/{subset}2017", subset)
        w.coco(f"set/annotations/instances_{subset}2017.json", subset)
        w.coco(f"set/annotations/captions_{subset}2017.json", "test")


@layout("set/images", "set/images/Validation", "set/annotations")
def cvat_coco():
    for subset, name in zip(BOTH, ("Train", "Validation"), strict=True):
        w.images(f"set/images/{name}", subset)
        w.coco(f"set/annotations/instances_{name}.json", subset)


@layout()
def coco_beside_a_yaml_without_labels():
    cvat_coco()
    w.data_yaml("set/data.yaml", "train: images/Train\nval: images/Validation")


@layout("set/valid", "set/valid/_annotations.coco.json")
def roboflow_coco():
    for subset, folder in ("train", "train"), ("val", "valid"), ("test", "test"):
        w.images(f"set/{folder}", subset)
        w.coco(f"set/{folder}/_annotations.coco.json", subset)


@layout("set/images", "set/val.json")
def coco_files_named_unalike():
    for subset, name in zip(BOTH, ("instances_train", "val"), strict=True):
        w.images("set/images", subset, prefix=subset[0])
        w.coco(f"set/{name}.json", subset, subset[0] + "{}.jpg")


@layout("set/val", "set/val/val.json")
def coco_files_at_two_depths():
    for subset, folder in zip(BOTH, ("set", "set/val"), strict=True):
        w.images(folder, subset)
        w.coco(f"{folder}/{subset}.json", subset)


@layout("set/annotations.json")
def one_coco_file_for_both_subsets():
    documents = [w.coco_document(s, s + "/{}.jpg", 100 * n) for n, s in enumerate(BOTH)]
    for key in "images", "annotations":
        documents[0][key] += documents[1][key]
    w.write("set/annotations.json", json.dumps(documents[0]))
    for subset in BOTH:
        w.images(f"set/{subset}", subset)


@layout("set/images", "set/result.json")
def label_studio_coco():
    w.images("set/images/upload", "val")
    w.coco("set/result.json", "val", "/srv/media/upload/{}.jpg")


@layout("set/images", "set/masks", "set/images/val", "set/masks/val", "set/images|set/masks")
def masks():
    for subset in BOTH:
        w.images(f"set/images/{subset}", subset, suffix=".png")
        w.masks(f"set/masks/{subset}", subset)


@layout("set/JPEGImages", "set/SegmentationClass")
def voc_masks():
    for subset in BOTH:
        w.images("set/JPEGImages", subset, prefix=subset[0])
        w.masks("set/SegmentationClass", subset, prefix=subset[0])
        w.masks("set/SegmentationObject", subset, prefix=subset[0], values=(1, 0, 0))
        w.listing(f"set/ImageSets/Segmentation/{subset}.txt", subset, subset[0] + "{}")


@layout("set/valid")
def roboflow_masks():
    for subset, folder in zip(BOTH, ("set/train", "set/valid"), strict=True):
        w.images(folder, subset)
        w.masks(folder, subset, ending="_mask.png")
        w.write(f"{folder}/_classes.csv", "Pixel Value, Class\n0, background\n1, star\n2, circle")


@layout("set/data.yaml", "set/images/validation")
def ultralytics_masks():
    for subset, name in zip(BOTH, ("training", "validation"), strict=True):
        w.images(f"set/images/{name}", subset)
        w.masks(f"set/truths/{name}", subset, values=(7, 26, 0))
    text = "train: images/training\nval: images/validation\nmasks_dir: truths\nlabel_mapping:\n"
    w.data_yaml("set/data.yaml", text + "  -1: ignore_label\n  0: ignore_label\n  7: 0\n  26: 1")


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_validation_subset_is_read_alone(name):
    write, ways = LAYOUTS[name]
    write()
    for way in ways:
        dataset = read_dataset(*way.split("|"))
        assert_is(dataset, "val")
        assert not dataset.problems, way
        assert dataset.scope.images == Counts(used=4), way


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_absent_image_is_missing_and_never_replaced_by_its_namesake(name):
    LAYOUTS[name][0]()
    read_dataset("set").items[0].path.unlink()
    dataset = read_dataset("set")
    assert_is(dataset, "val", without=["p 0.v1"])
    if name != "only_the_images_are_divided":  # There, nothing says whose the label file is.
        assert dataset.scope.images.missing == len(dataset.problems) == 1


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_training_subset_can_be_chosen(name):
    LAYOUTS[name][0]()
    if len(read_dataset("set").scope.subsets) < 2:
        with pytest.raises(InputError, match=r"not divided|no one subset"):
            read_dataset("set", subset="train")
    else:
        assert_is(read_dataset("set", subset="train"), "train")


@pytest.mark.parametrize("name", ["test", "train", "images", "annotations"])
@pytest.mark.parametrize("write", [ultralytics, cvat_yolo, cvat_voc, cvat_coco, masks])
def test_the_name_of_the_data_sets_own_folder_does_not_matter(write, name):
    write()
    Path("set").rename(name)
    for way in LAYOUTS[write.__name__][1]:
        assert_is(read_dataset(*way.replace("set", name).split("|")), "val")


def test_the_scope_says_what_was_read():
    yolo_without_yaml()
    Path("set/images/val/p 0.v1.jpg").unlink()
    w.write("set/labels/val/p 1.v1.txt", "0 .5 .5 .1 .1\n0 .5 .5 .1 .1\n7 .5 .5 .1 .1")
    scope = read_dataset("set").scope
    assert (scope.layout, scope.subset, scope.subsets) == ("YOLO", "val", ("train", "val"))
    paths = scope.folder, scope.annotations, scope.class_names
    expected = "set/images/val", "set/labels/val", "set/classes.txt"
    assert paths == tuple(str(Path(each).absolute()) for each in expected)
    assert (scope.images, scope.objects) == (Counts(3, 0, 1), Counts(5, 1, 3))


@pytest.mark.parametrize(
    ("folders", "chosen"),
    [
        (["train", "test"], "test"),
        (["train"], "train"),
        (["val", "val_hard", "test"], "val"),
        (["train", "holdout"], None),
        (["val2014", "val2017"], None),
    ],
)
def test_without_one_validation_subset_there_is_a_rule_or_a_list(folders, chosen):
    for folder in folders:
        w.images(f"set/{folder}/images", "val")
        w.yolo(f"set/{folder}/labels", "val")
    if chosen:
        assert read_dataset("set").scope.subset == chosen
    else:
        with pytest.raises(SubsetError, match="--subset") as refusal:
            read_dataset("set")
        assert set(refusal.value.subsets) == set(folders)
    for folder in folders:
        scope = read_dataset("set", subset=folder).scope
        assert (scope.images.used, Path(scope.folder).parent.name) == (4, folder)


def test_roboflow_without_its_valid_folder_gives_test_and_never_training():
    for subset in "train", "test":
        w.images(f"set/{subset}/images", subset)
        w.yolo(f"set/{subset}/labels", subset)
    w.data_yaml(
        "set/data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images"
    )
    dataset = read_dataset("set")
    assert_is(dataset, "test")
    assert "../valid/images" in dataset.notes[0]
    shutil.rmtree("set/test")
    with pytest.raises(SubsetError, match=r"valid/images.*not there"):
        read_dataset("set")
    assert_is(read_dataset("set", subset="train"), "train")


@pytest.mark.parametrize("damage", ["", "version https://git-lfs", '{"images": [{"id": 1', "[]"])
def test_a_damaged_validation_file_never_leaves_training_to_be_scored(damage):
    coco_files_named_unalike()
    w.write("set/val.json", damage)
    with pytest.raises(SubsetError, match=r"val\.json"):
        read_dataset("set")


def test_a_validation_subset_that_has_lost_its_images_or_labels_is_refused():
    for write, lost in (
        (coco, "set/val2017"),
        (training_at_the_top, "set/val/labels"),
        (yolo_without_yaml, "set/labels/val"),
        (yolo_without_yaml, "set/images/val"),
        (voc_in_subset_folders, "set/images/val"),
        (masks, "set/masks/val"),
    ):
        write()
        shutil.rmtree(lost)
        with pytest.raises(InputError, match=r"is missing|no labels|no images"):
            read_dataset("set")
        shutil.rmtree("set")


@pytest.mark.parametrize(
    "content",
    [
        "Train: images/a\nValidation: images/b\nNames: {names}",
        "  train: images/a\n  val: images/b\n  names: {names}",
        '{{"train": "images/a", "val": "images/b", "names": {names}}}',
        "train: images/a\rval: images/b\rnames: {names}\r",
        "train: images\\a\nval: images\\b\nnames: {{0: star, 1: circle, 2: square}}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_yaml_file_is_read_however_it_was_saved(content, encoding):
    yaml_with_folders_of_any_name()
    file = w.write("set/data.yaml", content.format(names=json.dumps(w.NAMES)).encode(encoding))
    assert_is(read_dataset("set"), "val")
    assert sort_paths([file]).annotations == (file,)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("val: [images", "expected"),
        ("just words", "no keys"),
        ("val: images/val\nnames: cat", "'names'"),
        ("val: images/val\nkpt_shape: 17", "kpt_shape"),
        ("val: images/val\nkpt_shape: [2, 3]\nkpt_oks_sigmas: [1]", "2 positive numbers"),
        ("val: images/val\nlabel_mapping: {0: road}", "label_mapping"),
        ("val: images/val\nmasks_dir: gone", "masks_dir 'gone'"),
    ],
)
def test_a_yaml_file_that_cannot_be_used_is_refused_by_name(content, cause):
    yolo_without_yaml()
    w.write("set/data.yaml", content)
    for path in "set", "set/images/val":
        with pytest.raises(InputError, match=rf"data\.yaml.*{cause}"):
            read_dataset(path)


@pytest.mark.parametrize("entries", ["train: other/train\nval: other/val", "val: ."])
def test_the_sets_own_names_come_before_an_unrelated_yaml_above_it(entries):
    yolo_without_yaml()
    w.write("data.yaml", f"{entries}\nnames: [circle, square, star]")
    for path in "set", "set/images/val":
        assert_is(read_dataset(path), "val")


def test_a_yaml_above_is_used_only_if_it_is_about_the_folder():
    yolo_without_yaml()
    Path("set/classes.txt").unlink()
    w.data_yaml("data.yaml", "path: set\ntrain: images/train\nval: images/val")
    assert_is(read_dataset("set"), "val")
    w.data_yaml("data.yaml", "val: elsewhere")
    dataset = read_dataset("set")
    assert dataset.classes == ("0", "1", "2")
    assert "data.yaml" in " ".join(dataset.notes)


def test_a_copy_is_read_in_place_of_the_original_that_its_path_names():
    yolo_without_yaml()
    original = Path("set").absolute()
    w.data_yaml("set/data.yaml", f"path: {original}\ntrain: images/train\nval: images/val")
    shutil.copytree("set", "copy")
    dataset = read_dataset("copy")
    assert dataset.scope.folder == str(Path("copy/images/val").absolute())
    assert str(original) in dataset.notes[0]
    shutil.rmtree("copy/images")
    dataset = read_dataset("copy")
    assert dataset.scope.folder == str(original / "images/val")
    assert dataset.scope.folder in dataset.notes[0]


def test_a_folder_that_the_user_gives_comes_before_the_paths_in_a_coco_file():
    for folder in "old", "new":
        w.images(folder, "val")
    w.coco("x.json", "val", str(Path("old").absolute() / "{}.jpg"))
    assert Path(read_dataset("new", "x.json").scope.folder).name == "new"
    assert Path(read_dataset("x.json").scope.folder).name == "old"


def test_two_folders_that_could_both_be_meant_are_named():
    for folder in "day", "night":
        w.images(f"set/{folder}", "val")
    w.coco("set/boxes.json", "val")
    with pytest.raises(InputError, match=r"Both .*night and .*day"):
        read_dataset("set")
    assert_is(read_dataset("set/day", "set/boxes.json"), "val")


def test_nested_folders_with_the_same_file_names_keep_their_own_labels():
    for subset, folder in zip(BOTH, ("day", "night"), strict=True):
        w.images(f"set/images/{folder}", subset)
        w.yolo(f"set/labels/{folder}", subset)
    w.names("set/classes.txt")
    assert len(read_dataset("set").items) == 10
    for path in "set/images/night", "set/labels/night":
        assert_is(read_dataset(path), "val")
        assert not read_dataset(path).problems


def test_a_folder_of_several_data_sets_is_refused():
    for name in "one", "two":
        ultralytics()
        shutil.move("set", w.write("all/.keep").parent / name)
    with pytest.raises(InputError, match="subfolders one and two"):
        read_dataset("all")


def test_whatever_else_looks_like_part_of_the_subset_is_named():
    w.images("set/images", "val")
    w.yolo("set/labels", "val")
    w.yolo("set/labels_old", "train")
    w.names("set/classes.txt")
    for name in "images/@eaDir/p 0.v1.jpg/thumb.jpg", "images/p 0.v1.annotated.jpg", "plot.png":
        w.image(f"set/{name}")
    w.write("set/images/scan.jp2")
    w.write("set/boxes.csv")
    dataset = read_dataset("set")
    assert_is(dataset, "val")
    for name in "@eaDir", "annotated.jpg", "plot.png", "scan.jp2", "boxes.csv", "labels_old":
        assert name in " ".join(dataset.notes)


@pytest.mark.parametrize("write", [masks, voc_in_subset_folders, cvat_coco])
def test_an_image_without_an_annotation_is_counted(write):
    write()
    w.image(Path(read_dataset("set").scope.folder, "extra.jpg"))
    dataset = read_dataset("set")
    assert dataset.scope.images == Counts(4, 1, 0)
    assert "extra.jpg" in " ".join(dataset.notes)


def test_each_kind_of_model_gets_its_own_annotations_and_their_own_subset():
    cvat_voc()
    w.masks("set/SegmentationClass", "train", prefix="t")
    w.listing("set/ImageSets/Segmentation/Validation.txt", "train", "t{}")
    dataset = read_dataset("set")
    assert_is(dataset, "val")
    assert_is(dataset.preferring("regions"), "train")
    assert len(dataset.sampled(2).preferring("regions").items) == 2


def class_folders(*paths):
    for path in paths:
        w.image(f"set/{path}/0.jpg")
    dataset = read_dataset("set")
    return dataset.scope.subset, [dataset.classes[item.classes[0]] for item in dataset.items]


@pytest.mark.parametrize(
    ("paths", "subset", "classes"),
    [
        ("train/cat train/dog val/cat val/dog/x", "val", "cat dog"),
        ("Training/cat Training/dog Validation/cat", "Validation", "cat"),
        ("cat/train cat/val dog/train dog/val", "val", "cat dog"),
        ("seg_train/a seg_train/b seg_test/a seg_test/b", "seg_test", "a b"),
        ("images/train/a images/train/b images/val/a images/val/b", "val", "a b"),
        ("unpacked/train/a unpacked/val/a unpacked/val/b", "val", "a b"),
        ("a b val/a val/b", "val", "a b"),
        ("val/bus val/train train/bus train/train", "val", "bus train"),
        ("bus train", "", "bus train"),
        ("bus/x car/x train/x train/y", "", "bus car train train"),
        ("invalid valid", "", "invalid valid"),
        ("mask no_mask", "", "mask no_mask"),
        ("a b bullet_train c test_tube", "", "a b bullet_train c test_tube"),
        ("cat/test dog", "", "cat dog"),
        ("cat cat/@eaDir dog __MACOSX/dog", "", "cat dog"),
    ],
)
def test_class_folders(paths, subset, classes):
    assert class_folders(*paths.split()) == (subset, classes.split())


def test_an_unlabelled_test_subset_is_refused_with_the_others_listed():
    with pytest.raises(SubsetError, match=r"no labels.*test and train"):
        class_folders("train/cat", "train/dog", "test")


def test_a_classifier_gets_the_class_folders_of_images_that_also_have_boxes():
    for subset, name in zip(BOTH, ("cat", "dog"), strict=True):
        w.images(f"set/{name}", subset)
        w.voc(f"set/{name}", subset)
    dataset = read_dataset("set")
    assert dataset.task == "boxes"
    assert dataset.preferring("classes").classes == ("cat", "dog")


def test_of_dropped_annotations_the_validation_file_comes_first():
    coco_files_named_unalike()
    assert sort_paths(sorted(Path("set").glob("*.json"))).annotations[0].name == "val.json"
