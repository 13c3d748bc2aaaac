import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from engine.errors import InputError
from engine.vision.inputs.images import read_image, read_thumbnail
from tests.engine.vision.making import red_corner, save, save_oriented


def assert_close(picture, expected):
    assert (picture.shape, picture.dtype) == (expected.shape, np.uint8)
    assert picture.flags.c_contiguous
    assert np.abs(picture.astype(int) - expected).mean() < 3


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "bmp", "TIFF", "gif", "avif", "ppm"])
def test_formats(tmp_path, suffix):
    assert_close(read_image(save(tmp_path / "Größe 测试" / f"é.{suffix}")), red_corner())


def test_heic_is_turned_upright_once():
    assert_close(read_image(Path(__file__).with_name("red-corner-rotated.heic")), red_corner())


def test_content_decides_the_format(tmp_path):
    assert_close(read_image(save(tmp_path / "really-png.jpg", format="PNG")), red_corner())


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk(tmp_path, suffix):
    Image.fromarray(red_corner()).convert("CMYK").save(path := tmp_path / f"a.{suffix}")
    assert_close(read_image(path), red_corner())


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bit_grey_keeps_its_shades(tmp_path, suffix):
    shades = np.arange(256, dtype=np.uint16).reshape(16, 16)
    picture = read_image(save(tmp_path / f"a.{suffix}", shades * 257))
    assert np.array_equal(picture, np.dstack([shades] * 3))


def test_float_tiff(tmp_path):
    picture = read_image(save(tmp_path / "a.tif", np.array([[0, 0.2, 1]], np.float32)))
    assert picture[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.filterwarnings("error")
def test_pngsuite_equals_opencv(shared):
    paths = sorted(shared("pngsuite").glob("*.png"))
    assert paths
    for path in paths:
        data = np.fromfile(path, np.uint8)  # On Windows, OpenCV opens only ASCII paths.
        assert np.array_equal(read_image(path), cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)), path


@pytest.mark.parametrize("suffix", ["jpg", "webp", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    path = save_oriented(tmp_path / f"a.{suffix}", orientation, red_corner())
    assert_close(read_image(path), red_corner())
    thumbnail = read_thumbnail(path, 15)
    assert thumbnail.shape == (10, 15, 3)
    assert thumbnail[1, 1, 0] > 200


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>Not found", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
    ],
)
def test_other_content_is_named(tmp_path, content, cause):
    (path := tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=f"a.jpg.*{cause}"):
        read_image(path)


def test_absent_file_and_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for name, cause in ("absent.jpg", "No such file"), ("pipe.jpg", "not a file"):
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp"])
def test_truncated_file_is_refused(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    path = save(tmp_path / f"a.{suffix}", noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_huge_picture_is_refused_by_its_header(tmp_path, side):
    data = bytearray(save(path := tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="250,000,000 pixels"):
        read_image(path)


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
            assert read_image(path).shape[2] == 3
        except InputError:
            refused += 1
    assert refused


def told(path, white_level=None):
    said = []
    return read_image(path, white_level, said.append), " ".join(said)


RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
@pytest.mark.parametrize("colour", [False, True])
def test_a_cameras_12_bits_in_a_file_of_16(tmp_path, name, colour):
    values = np.dstack([RAMP // 2, RAMP, RAMP]) if colour else RAMP
    cv2.imwrite(str(tmp_path / name), values * 16)
    picture, said = told(tmp_path / name)
    assert np.abs(picture[..., 0] - RAMP.astype(int)).max() <= 1 and "top 4 of its 16 bits" in said
    picture, said = told(tmp_path / name, 65535)
    assert (picture.max(), said) == (15, "")
    cv2.imwrite(str(tmp_path / name), values * 257)
    picture, said = told(tmp_path / name)
    assert (picture[..., 0] == RAMP).all() and not said


def test_one_pixel_does_not_switch_the_scale(tmp_path):
    shares = (RAMP / 255).astype(np.float32)
    shares[-1, -1] = 1.01
    for values in shares, RAMP.astype(np.int32), RAMP.astype(np.float32):
        Image.fromarray(values).save(tmp_path / "a.tiff")
        picture, said = told(tmp_path / "a.tiff")
        assert (picture[..., 0] == RAMP).all() and not said
    Image.fromarray(shares / 1000).save(tmp_path / "a.tiff")
    assert "all become one grey" in told(tmp_path / "a.tiff")[1]


def test_pages_and_transparency_that_are_left_out_are_told(tmp_path):
    pages = [Image.fromarray(red_corner())] * 2
    pages[0].save(tmp_path / "a.tiff", save_all=True, append_images=pages[1:])
    assert "first of its frames" in told(tmp_path / "a.tiff")[1]
    Image.new("RGBA", (4, 4)).save(tmp_path / "a.png")
    assert "transparency" in told(tmp_path / "a.png")[1]


def test_odd_exif_blocks_and_a_missing_end_marker(tmp_path):
    tags = struct.pack("<HHIIHHI4s", 0x112, 3, 1, 6, 0x11A, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    assert read_image(save(tmp_path / "a.jpg", exif=exif)).shape == (60, 40, 3)
    for name in "a.png", "a.webp":
        assert read_image(save(tmp_path / name, exif=b"Exif\0\0junk")).shape == (40, 60, 3)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    whole = read_image(path := save(tmp_path / "b.jpg", noise))
    path.write_bytes(data := path.read_bytes()[:-2])
    assert (read_image(path) == whole).all()
    path.write_bytes(data[:-20])
    with pytest.raises(InputError, match="cut short"):
        read_image(path)


def test_a_ppm_header_with_windows_line_ends_shifts_no_pixel(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6\r\n# saved\r\n2 1\r\n255\r\n" + bytes(range(1, 7)))
    assert read_image(tmp_path / "a.ppm").tolist() == [[[1, 2, 3], [4, 5, 6]]]


@pytest.mark.parametrize(
    "options",
    [{"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"keep_rgb": True}],
    ids=str,
)
def test_a_jpeg_has_the_pixels_that_pillow_decodes(options, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
    path = save(tmp_path / "a.jpg", noise, **options)
    assert np.array_equal(read_image(path), np.asarray(Image.open(path)))
