import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from engine.errors import InputError
from engine.vision.pictures import read_picture, read_thumbnail
from tests.engine.vision.making import red_corner, save, save_oriented


def assert_close(picture, expected):
    assert (picture.shape, picture.dtype) == (expected.shape, np.uint8)
    assert picture.flags.c_contiguous
    assert np.abs(picture.astype(int) - expected).mean() < 3


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "bmp", "TIFF", "gif", "avif", "ppm"])
def test_formats(tmp_path, suffix):
    assert_close(read_picture(save(tmp_path / "Größe 测试" / f"é.{suffix}")), red_corner())


def test_heic_is_turned_upright_once():
    assert_close(read_picture(Path(__file__).with_name("red-corner-rotated.heic")), red_corner())


def test_content_decides_the_format(tmp_path):
    assert_close(read_picture(save(tmp_path / "really-png.jpg", format="PNG")), red_corner())


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk(tmp_path, suffix):
    Image.fromarray(red_corner()).convert("CMYK").save(path := tmp_path / f"a.{suffix}")
    assert_close(read_picture(path), red_corner())


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bit_grey_keeps_its_shades(tmp_path, suffix):
    shades = np.arange(256, dtype=np.uint16).reshape(16, 16)
    picture = read_picture(save(tmp_path / f"a.{suffix}", shades * 257))
    assert np.array_equal(picture, np.dstack([shades] * 3))


def test_float_tiff(tmp_path):
    picture = read_picture(save(tmp_path / "a.tif", np.array([[0, 0.2, 1]], np.float32)))
    assert picture[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.filterwarnings("error")
def test_pngsuite_equals_opencv(shared):
    paths = sorted(shared("pngsuite").glob("*.png"))
    assert paths
    for path in paths:
        assert np.array_equal(read_picture(path), cv2.imread(path, cv2.IMREAD_COLOR_RGB)), path


@pytest.mark.parametrize("suffix", ["jpg", "webp", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    path = save_oriented(tmp_path / f"a.{suffix}", orientation, red_corner())
    assert_close(read_picture(path), red_corner())
    thumbnail = read_thumbnail(path, 15)
    assert thumbnail.shape == (10, 15, 3)
    assert thumbnail[1, 1, 0] > 200


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>Not found", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
    ],
)
def test_other_content_is_named(tmp_path, content, cause):
    (path := tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=f"a.jpg.*{cause}"):
        read_picture(path)


def test_absent_file_and_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for name, cause in ("absent.jpg", "No such file"), ("pipe.jpg", "not a file"):
        with pytest.raises(InputError, match=cause):
            read_picture(tmp_path / name)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp"])
def test_truncated_file_is_refused(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    path = save(tmp_path / f"a.{suffix}", noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="damaged"):
        read_picture(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_huge_picture_is_refused_by_its_header(tmp_path, side):
    data = bytearray(save(path := tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="250,000,000 pixels"):
        read_picture(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "bmp", "tif", "webp"])
def test_mutated_file_is_read_or_refused(tmp_path, suffix):
    random = np.random.default_rng(0)
    whole = np.fromfile(save(path := tmp_path / f"a.{suffix}"), np.uint8)
    refused = 0
    for _ in range(40):
        data = whole.copy()
        data[random.integers(0, min(len(data), 120), 3)] = random.integers(0, 256, 3)
        data.tofile(path)
        try:
            assert read_picture(path).shape[2] == 3
        except InputError:
            refused += 1
    assert refused
