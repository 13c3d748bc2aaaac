import csv

from engine.spreadsheet import write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    row = ["=A1", " +1", "-x", "@y", "\tz", "a,b\nc", "测试", -1.5, None]
    write_csv(path := tmp_path / "a.csv", ["=name"], [row])
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name"],
            ["'=A1", "' +1", "'-x", "'@y", "'\tz", "a,b\nc", "测试", "-1.5", ""],
        ]
