import itertools
import os
import re
import struct
import threading

import cv2
import numpy as np
import pytest

from engine.errors import InputError
from engine.model import Selection
from engine.output_settings import Head
from engine.vision.inputs.samples import estimate_count, load_sample, stream_samples
from engine.vision.inputs.sources import Source, find_sources
from engine.vision.inputs.video import Video
from engine.vision.results import interpret
from tests.engine.vision.making import model_of, save, save_video

SHAPE = (1, 3, 4, 5)
TENSOR = np.arange(60).reshape(SHAPE)


def stream(model, *names):
    return list(stream_samples(model, find_sources(names)))


@pytest.mark.parametrize(
    "array",
    [TENSOR.astype(">f8"), TENSOR[0].astype(np.uint8), np.asfortranarray(TENSOR, np.float16)],
)
def test_npy(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    (sample,) = stream(model := model_of(SHAPE), path)
    (tensor,) = sample.arrays(model)
    assert tensor.dtype == np.float32
    assert tensor.flags.c_contiguous
    assert np.array_equal(tensor, TENSOR)
    assert sample.source.number is None


def test_each_item_of_a_larger_batch_is_a_sample(tmp_path):
    np.concatenate([TENSOR, -TENSOR]).astype("<f4").tofile(path := tmp_path / "a.RAW")
    first, second = stream(model_of(SHAPE), path)
    assert (first.source.number, second.source.name) == (0, f"{path} item 1")
    assert np.array_equal(second.tensors[0], -TENSOR)


def test_a_fixed_batch_is_split_only_for_a_head(tmp_path):
    np.save(path := tmp_path / "a.npy", batch := np.concatenate([TENSOR, -TENSOR]))
    (whole,) = stream(model_of(batch.shape), path)
    assert np.array_equal(whole.tensors[0], batch)
    classifier = model_of(batch.shape, (2, 3), head=Head("classify"))
    _, second = stream(classifier, path)
    assert np.array_equal(second.arrays(classifier)[0], batch)
    result = interpret(classifier, second, [np.array([[9.0, 0, 0], [0, 0, 9]])])
    assert result.findings(Selection())[0].index == 2
    assert result.outputs["y0"].tolist() == [[0, 0, 9]]


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.raw", lambda p: p.write_bytes(bytes(236)), "236 bytes.*240"),
        (
            "a.npy",
            lambda p: np.save(p, TENSOR.transpose(0, 2, 3, 1)),
            "1x4x5x3.*1x3x4x5. Transpose",
        ),
        ("a.npy", lambda p: np.save(p, np.array([{}])), "not a whole .npy array of numbers"),
        ("a.npy", lambda p: np.save(p, TENSOR.astype(str)), "not real numbers"),
        ("a.npy", lambda p: p.write_text("<html>"), "not a whole .npy"),
        ("a.npy", lambda p: (np.save(p, TENSOR), os.truncate(p, 200)), "not a whole .npy"),
        ("a.mp4", lambda p: p.write_text("<html>"), "not a video"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, write, cause):
    write(path := tmp_path / name)
    with pytest.raises(InputError, match=cause):
        load_sample(model_of(SHAPE), *find_sources([path]))


def test_one_bad_file_costs_one_sample(tmp_path):
    for name in "empty.jpg", "empty.mp4", "empty.npy":
        (tmp_path / name).touch()
    names = [save(tmp_path / "a.png"), *sorted(tmp_path.glob("empty*")), "ones"]
    samples = stream(model_of(), *names)
    assert [str(sample.source.path) for sample in samples] == list(map(str, names))
    assert [bool(sample.error) for sample in samples] == [False, True, True, True, False]


def test_the_stream_reads_only_a_little_ahead_and_leaves_no_thread(tmp_path):
    threads, source, asked = threading.active_count(), Source(save(tmp_path / "a.png")), []
    samples = stream_samples(model_of(), (asked.append(n) or source for n in itertools.count()))
    assert next(samples).pixels.shape == (32, 32, 3)
    assert 1 < len(asked) <= 7
    samples.close()
    assert threading.active_count() == threads


def frame_number(picture):
    return round(picture[..., 0].mean() / 4)


def test_every_frame_comes_with_its_number(tmp_path):
    path = save_video(tmp_path / "a.avi", 12).rename(tmp_path / "Größe 测试 %d.avi")
    samples = stream(model_of(), path)
    assert [(s.source.number, frame_number(s.image)) for s in samples] == [
        (n, n) for n in range(12)
    ]
    assert estimate_count(find_sources([path, "a.jpg"])) == 13


def test_seeking(tmp_path):
    with Video(save_video(tmp_path / "a.avi", 60)) as video:
        assert (video.frame_count, video.fps) == (60, 10)
        numbers = [0, 1, 5, 58, 2, 2, 59]
        assert [frame_number(video.read(number)) for number in numbers] == numbers
        assert video.read(60) is None
        assert frame_number(video.read(7)) == 7


def test_seeking_between_key_frames_gives_the_same_frame(shared):
    with Video(shared("video/bottle-detection.mp4")) as video:
        sought = video.read(70)
        for number in range(71):
            frame = video.read(number)
    assert np.array_equal(sought, frame)


def test_a_phones_rotation_is_applied(tmp_path):
    data = bytearray(save_video(path := tmp_path / "a.mp4", 2, "mp4v").read_bytes())
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)
    with Video(path) as video:
        assert video.read(0).shape == (64, 48, 3)


def test_a_video_that_is_cut_short_is_said(tmp_path, caplog):
    path = save_video(tmp_path / "a.avi", 60)
    os.truncate(path, path.stat().st_size // 2)
    assert 0 < len(stream(model_of(), path)) < 60
    assert "of the 60 frames" in caplog.text


def test_a_damaged_frame_costs_only_itself(tmp_path):
    data = bytearray((path := save_video(tmp_path / "a.avi", 30, "MJPG")).read_bytes())
    start = [match.start() for match in re.finditer(b"\xff\xd8\xff", data)][10]
    end = data.index(b"\xff\xd9", start) + 2
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    samples = list(stream_samples(model_of(), [Source(path, "video")]))
    assert [sample.source.number for sample in samples] == list(range(30))
    assert [n for n, sample in enumerate(samples) if sample.error] == [10]
    assert samples[11].image[0, 0, 0] == pytest.approx(44, abs=3)


def numbered_video(path, codec):
    """200 frames, each showing its number's bits as stripes."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 30, (128, 64))
    for number in range(200):
        stripes = np.repeat([255 * (number >> bit & 1) for bit in range(8)], 16).astype(np.uint8)
        writer.write(np.tile(stripes[:, None], (64, 1, 3)))
    writer.release()
    return path


def halve_the_rate_midway(path):
    """Rewrite an MP4's table of durations, and the sizes and lengths that depend on it."""
    data = bytearray(path.read_bytes())
    table = data.rindex(b"stts") - 4
    (tick,) = struct.unpack_from(">I", data, table + 20)
    data[table + 12 : table + 24] = struct.pack(">5I", 2, 100, tick, 100, 2 * tick)
    for box in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts":
        at = data.rindex(box) - 4
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + 8)
    for box, offset in (b"mvhd", 20), (b"tkhd", 24), (b"mdhd", 20), (b"elst", 12):
        at = data.rindex(box) + offset
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] * 3 // 2)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("vfr.mp4", "mp4v"), ("a.mpg", "mpg2"), ("a.ts", "mpg2")]
)
def test_a_frames_number_means_one_picture_however_it_is_reached(tmp_path, name, codec):
    path = numbered_video(tmp_path / name, codec)
    if name == "vfr.mp4":
        halve_the_rate_midway(path)
    with Video(find_sources([tmp_path])[0].path) as video:
        assert video.frame_count == 200
        for number in 150, 60, 100, 190, 3, 199, 120:
            bits = video.read(number)[32, 8::16, 0] > 128
            assert np.packbits(bits, bitorder="little")[0] == number
