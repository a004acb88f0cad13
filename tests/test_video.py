"""Videos as players show them, and whole ones told from cut ones."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from drivewatch.drives import open_drive
from drivewatch.errors import UserError
from drivewatch.settings import CameraSettings
from support import decoded, observe, shades

NOISE = list(np.random.default_rng(0).integers(0, 255, (24, 48, 64, 3), np.uint8))
ONE = 1 << 16


class Pipe(io.RawIOBase):
    """A file that cannot be sought in, so that a muxer cannot go back to fill in sizes."""

    def __init__(self):
        self.data = b""

    def writable(self):
        return True

    def write(self, data):
        self.data += bytes(data)
        return len(data)


def write(
    target, images, codec="libx264", numbers=None, kind=None, fps=20, aspect=None, sound_s=0, tuning=(), **options
):
    with av.open(target if isinstance(target, Pipe) else str(target), "w", kind, options=options) as container:
        stream = container.add_stream(codec, fps, options=dict(tuning))
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        sound = container.add_stream("aac", 8000, layout="mono") if sound_s else None
        for image, number in zip(images, numbers or range(len(images)), strict=True):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    return target


def read(path, **options):
    drive = open_drive(path, **options)
    return drive, list(drive.samples())


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.transpose(1, 0, 2)),
    ],
    ids=["a phone held upright", "upside down", "a quarter to the left", "mirrored", "flipped", "transposed"],
)
def test_frames_are_turned_by_the_display_matrix(tmp_path, matrix, shown):
    path = write(tmp_path / "a.mp4", NOISE[:3])
    stored, data = read(path)[1][2].image, bytearray(path.read_bytes())
    a, b, c, d = (ONE * each for each in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert np.array_equal(read(path)[1][2].image, shown(stored))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".h264"])
@pytest.mark.parametrize(("aspect", "width"), [(Fraction(3, 2), 96), (Fraction(1, 2), 32)])
def test_pixels_that_are_not_square_are_stretched(tmp_path, suffix, aspect, width):
    assert read(write(tmp_path / f"a{suffix}", NOISE[:3], aspect=aspect))[1][0].image.shape == (48, width, 3)


@pytest.mark.parametrize(("first", "count"), [(0, 6), (5, 19), (11, 4)])
def test_an_edit_list_hides_frames_and_is_no_damage(tmp_path, first, count):
    path = write(tmp_path / "a.mp4", shades(24), tuning={"g": "4", "bf": "0", "crf": "10"})
    data = bytearray(path.read_bytes())
    ticks = struct.unpack_from(">I", data, data.index(b"mdhd") + 16)[0] // 20
    struct.pack_into(">Ii", data, data.index(b"elst") + 12, 50 * count, first * ticks)
    path.write_bytes(data)
    drive, samples = read(path)
    assert [round(each.image.mean() / 10) for each in samples] == list(range(first, first + count))
    assert (drive.count(), samples[0].header.time, drive.notes) == (count, 0, [])


@pytest.mark.parametrize(
    ("name", "codec", "declares"), [("a.h264", "libx264", True), ("a.mjpeg", "mjpeg", False), ("a.m4v", "mpeg4", True)]
)
def test_a_raw_stream_has_its_own_rate_or_else_the_stated_one(tmp_path, name, codec, declares):
    kind = "m4v" if codec == "mpeg4" else None
    drive, samples = read(write(tmp_path / name, shades(11), codec, kind=kind, fps=10), fps=5)
    assert samples[10].header.time == pytest.approx(1 if declares else 2) and not drive.notes
    assert bool(drive.remarks) != declares


FORMS = {
    "mp4": {},
    "faststart.mp4": {"movflags": "faststart"},
    "fragments.mp4": {"movflags": "frag_keyframe+empty_moov", "tuning": {"g": "6"}},
    "long-sound.mp4": {"sound_s": 3, "movflags": "faststart"},
    "long-sound.mkv": {"sound_s": 3},
    "late.mkv": {"numbers": range(200, 224)},
    "live.mkv": {"live": "1"},
    "webm": {"codec": "libvpx"},
    "avi": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mov": {"codec": "mjpeg"},
    "flv": {},
    "ts": {},
    "wmv": {"codec": "wmv2"},
    "mpg": {"codec": "mpeg2video", "fps": 25},
    "y4m": {"codec": "rawvideo"},
    "mjpeg": {"codec": "mjpeg"},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_whole_file_is_never_cut_short_and_a_cut_one_always_is(tmp_path, form):
    path = write(tmp_path / f"a.{form}", NOISE, **FORMS[form])
    drive, samples = read(path)
    assert (len(samples), drive.notes) == (24, [])
    data = path.read_bytes()
    for share in np.random.default_rng(1).uniform(0.2, 0.97, 12):
        path.write_bytes(data[: round(share * len(data))])
        with pytest.raises(UserError, match="cut short"):
            read(path)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.hevc", "libx265"), ("a.ts", "libx265")])
def test_a_stream_that_declares_no_size_is_cut_short_wherever_its_last_frame_is_shown(tmp_path, name, codec):
    images = decoded(observe(CameraSettings(width=256, height=144, fps=20), seconds=0.8))
    tuning = {"x265-params": "log-level=none:keyint=6", "crf": "8"}
    data = write(path := tmp_path / name, images, codec, tuning=tuning).read_bytes()
    assert read(path)[0].notes == []
    with av.open(str(path)) as container:
        middles = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size]
    for middle in middles[1:]:
        path.write_bytes(data[: middle - middle % 188])
        with pytest.raises(UserError, match="cut short"):
            read(path)


@pytest.mark.parametrize(("kind", "codec"), [("avi", "mjpeg"), ("matroska", "libx264"), ("flv", "libx264")])
def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path, kind, codec):
    (tmp_path / "a").write_bytes(data := write(Pipe(), NOISE, codec, kind=kind).data)
    assert len(read(tmp_path / "a")[1]) == 24
    (tmp_path / "a").write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path / "a")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize("tail", [bytes(999), b"GPS log of the dashcam\n" * 20])
def test_what_a_camera_appends_does_not_cut_a_file_short(tmp_path, suffix, tail):
    path = write(tmp_path / f"a{suffix}", NOISE)
    path.write_bytes(path.read_bytes() + tail)
    assert len(read(path)[1]) == 24


@pytest.mark.parametrize("suffix", [".ts", ".mkv", ".h264"])
def test_joined_segments_are_read_whole_with_rising_times(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", NOISE)
    path.write_bytes(path.read_bytes() * 2)
    times = [each.header.time for each in read(path)[1]]
    assert times == pytest.approx(np.arange(48) / 20)


@pytest.mark.parametrize("form", ["mp4", "flv", "wmv"])
def test_joined_files_of_which_only_the_first_can_be_read_are_noted(tmp_path, form):
    path = write(tmp_path / f"a.{form}", NOISE, **FORMS[form])
    path.write_bytes(path.read_bytes() * 2)
    drive, samples = read(path)
    assert len(samples) == 48 or "2 files joined" in drive.notes[0]
