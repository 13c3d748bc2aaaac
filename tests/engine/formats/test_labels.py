import pytest

from engine.errors import ModelError
from engine.formats.labels import read_labels

NAMES = ("no", "hot dog", "tabby, tabby cat")


def read(folder, name, text, count=None):
    (folder / name).write_bytes(text.encode())
    return read_labels(folder / name, count).names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.names", "no\nhot dog\ntabby, tabby cat\n"),
        ("a.names", "\ufeff# Mine\r\n\r\n no \r\nhot dog\r\n\r\ntabby, tabby cat"),
        ("a.names", "no  # the first\nhot dog\ntabby, tabby cat\n"),
        ("a.txt", "0,no\n1,hot dog\n2,tabby, tabby cat\n"),
        ("a.txt", "2: tabby, tabby cat\n0: no\n1: hot dog\n"),
        ("a.txt", "0  no\n1  hot dog\n2  tabby, tabby cat\n"),
        ("a.txt", "1\tno\n2\thot dog\n3\ttabby, tabby cat\n"),
        ("a.txt", "{0: 'no',\n 1: 'hot dog',\n 2: 'tabby, tabby cat'}"),
        ("a.txt", "n01440764 no\nn07697537 hot dog\nn02123045 tabby, tabby cat\n"),
        ("a.txt", "0,n01440764,no\n1,n07697537,hot dog\n2,n02123045,tabby, tabby cat\n"),
        ("a.csv", 'index,name\n0,no\n1,hot dog\n2,"tabby, tabby cat"\n,\n'),
        ("a.csv", "Classes\nName;Id;Seen\nhot dog;1.0;x\nno;0.0;\ntabby, tabby cat;2.0;x\n"),
        ("a.csv", ",label\n0,no\n1,hot dog\n2,tabby, tabby cat\n"),
        ("a.txt", '0,no\n1,hot dog\n2,"tabby, tabby cat",\n'),
        ("a.CSV", '"0";"no"\n"1";"hot dog"\n"2";"tabby, tabby cat"\n'),
        ("a.json", '\ufeff["no", "hot dog", "tabby, tabby cat"]'),
        ("a.json", '{"1": "hot dog", "0": "no", "2": "tabby, tabby cat"}'),
        ("a.json", '{"hot dog": 1, "no": 0, "tabby, tabby cat": 2}'),
        ("a.json", '{"0": ["n1", "no"], "1": ["n2", "hot dog"], "2": ["n3", "tabby, tabby cat"]}'),
        ("a.json", '{"n": 1.5, "id2label": {"0": "no", "1": "hot dog", "2": "tabby, tabby cat"}}'),
        ("a.txt", "tabby, tabby cat,2\nno,0\nhot dog,1\n"),
        ("a.txt", "no 0\nhot dog 1\ntabby, tabby cat 2\n"),
        ("a.txt", "1 no\n2 hot dog\n3 tabby, tabby cat\n"),
        ("a.txt", "0. no\n1. hot dog\n2. tabby, tabby cat\n"),
        ("a.txt", "classes = ['no', 'hot dog',\n  'tabby, tabby cat']\n"),
        ("a.json", '{"label_names": ["no", "hot dog", "tabby, tabby cat"], "num_classes": 3}'),
        (
            "a.json",
            '{"categories": [{"id": 7, "name": "tabby, tabby cat"}, {"id": 1, "name": "no"}, '
            '{"id": 2, "name": "hot dog"}]}',
        ),
        (
            "a.pbtxt",
            'item {\n id: 1\n name: \'no\'\n}\nitem { name: "/m/01" id: 2 display_name: "hot '
            "dog\" }\nitem { id: 3 name: 'tabby, tabby cat' }",
        ),
        ("a.yaml", "path: ../data\nnames:\n  0: no\n  1: hot dog\n  2: tabby, tabby cat\n"),
        ("a.yml", "nc: 3\r\nnames: [no, 'hot dog', 'tabby, tabby cat']  # classes"),
    ],
)
def test_every_form_gives_the_same_labels(tmp_path, name, text):
    assert read(tmp_path, name, text) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ("0", "1", "2"),
        ("20 km/h", "30 km/h", "stop"),
        ("1 euro", "2 euro"),
        ("0,5 l", "1,5 l"),
        ("1,5 l", "2,5 l"),
        ("0 degrees", "90 degrees", "180 degrees", "270 degrees"),
        ("0 fingers", "1 finger", "2 fingers"),
        ("level 0", "level 1", "level 2"),
        ("name", "label", "id"),
        ("C#", "part #2", "测试"),
    ],
)
def test_names_that_look_like_something_else(tmp_path, names):
    assert read(tmp_path, "a.txt", "\n".join(names)) == names


def test_the_models_count_chooses_among_readings(tmp_path):
    assert read(tmp_path, "a.names", "!\n#\n$\n", 3) == ("!", "#", "$")
    assert read(tmp_path, "a.names", "!\n#\n$\n", 2) == ("!", "$")
    gapped = "item { id: 1 name: 'a' } item { id: 3 name: 'b' }"
    readings = [read(tmp_path, "a.pbtxt", gapped, count) for count in (2, 3, 4)]
    assert readings == [("a", "b"), ("a", "2", "b"), ("0", "a", "2", "b")]


def test_the_numbers_of_class_to_idx_are_its_values(tmp_path):
    assert read(tmp_path, "a.json", '{"1":0,"2":1,"4":3,"3":2}') == ("1", "2", "3", "4")


def test_wordnet_ids_are_kept(tmp_path):
    (tmp_path / "a.txt").write_text("n01440764 tench\nn01443537 goldfish", encoding="utf-16")
    assert read_labels(tmp_path / "a.txt") == (("tench", "goldfish"), ("n01440764", "n01443537"))


def test_classes_that_are_left_out_keep_their_numbers(tmp_path):
    assert read(tmp_path, "a.txt", "0 a\n1 b\n3 d") == ("a", "b", "2", "d")


def test_a_class_named_like_a_heading(tmp_path):
    assert read(tmp_path, "a.txt", "0,label\n1,name") == ("label", "name")
    assert read(tmp_path, "a.txt", "bottle\ntag, label") == ("bottle", "tag, label")


def test_a_real_imagenet_list(shared):
    labels = read_labels(shared("labels/imagenet1000-winml.txt")).names
    assert (len(labels), labels[0], labels[285]) == (1000, "tench, Tinca tinca", "Egyptian cat")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0,a\n0,b", "class 0 is both 'a' and 'b'"),
        ("a.txt", "0,a\nb\n2,c", "'b' has no number"),
        ("a.txt", "0,a\n999999999,b", "the limit is"),
        ("a.txt", "# nothing\n", "holds none"),
        ("a.json", '{"size": 1.5}', "no list of names"),
        ("a.json", '["a",', "line 1"),
        ("a.yaml", "names: [a\nb: c", "line 2"),
        ("a.names", "<!DOCTYPE html><html>", "HTML page"),
    ],
)
def test_mistakes(tmp_path, name, text, message):
    with pytest.raises(ModelError, match=message):
        read(tmp_path, name, text)


@pytest.mark.parametrize("encoding", ["utf-16-le", "latin-1"])
def test_other_encodings_are_named(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("Käse\nBrot", encoding=encoding)
    with pytest.raises(ModelError, match="UTF-8"):
        read_labels(tmp_path / "a.txt")
