import cv2
import numpy as np
import pytest

from drivewatch.drives import open_drive, open_drives
from drivewatch.errors import UserError
from drivewatch.images import decode, encode
from drivewatch_monitor.training import footage
from support import shades, silently, write_video


def numbers(drive):
    return [round(decode(sample.frame.jpeg).mean() / 10) for sample in drive.samples()]


def test_a_video_gives_its_frames_in_order_on_its_own_clock(tmp_path):
    drive = open_drive(write_video(tmp_path / "take 1: é.mp4", shades(12), fps=8))
    assert drive.count() == 12
    assert numbers(drive) == [sample.frame.frame for sample in drive.samples()] == list(range(12))
    assert [sample.frame.time for sample in drive.samples()] == pytest.approx(np.arange(12) / 8)


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_a_truncated_video_is_never_passed_as_complete(tmp_path, options):
    noise = list(np.random.default_rng(0).integers(0, 255, (40, 32, 64, 3), np.uint8))
    path = write_video(tmp_path / "cut.mp4", noise, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="cut short"):
        list(open_drive(path).samples())


def test_a_folder_is_read_in_natural_order_whatever_its_files_are_like(tmp_path):
    for number, image in enumerate(shades(12)):
        kinds = [(".png", image[..., 0]), (".JPG", image), (".PNG", cv2.cvtColor(image, cv2.COLOR_BGR2BGRA))]
        suffix, image = kinds[number % 3]
        (tmp_path / f"{'fF'[number % 2]}rame{number}{suffix}").write_bytes(cv2.imencode(suffix.lower(), image)[1])
    (tmp_path / "notes.txt").write_text("stray")
    (tmp_path / "._frame1.jpg").write_text("a Mac's shadow file")
    drive = open_drive(tmp_path)
    assert numbers(drive) == list(range(12))
    assert not drive.notes


def test_broken_images_are_skipped_and_counted(tmp_path):
    whole = encode(np.random.default_rng(0).integers(0, 255, (32, 64, 3), np.uint8))
    at = whole.index(b"\xff\xc0") + 5
    huge = whole[:at] + (30000).to_bytes(2) * 2 + whole[at + 4 :]
    for number, data in enumerate([whole, b"", whole[: len(whole) // 2], huge, whole]):
        (tmp_path / f"{number}.jpg").write_bytes(data)
    drive = open_drive(tmp_path)
    assert [sample.frame.frame for sample in drive.samples()] == [0, 4]
    assert drive.notes == ["skipped 3 unreadable images, first 1.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "frame,steering,factor_wet,shift\n0,0.5,0.1,\n1,-0.25,0.2,rain+fog\n",
        '\ufeffFrame, Steering, Factor Wet, Shift\r\n\r\n1, -0.25, 0.2, "Rain, Fog"\r\n0, 0.5, 0.1\r\n,,,\r\n',
        "frame;steering;factor_wet;shift;note\n0;0,5;0,1;;a\n1;-0,25;0,2;rain fog;b\n",
        "frame\tsteering\tfactor_wet\tshift\n0.0\t5E-1\t.1\t\n1.0\t-0.25\t0.2\train+fog\n",
    ],
)
def test_labels_read_alike_however_they_were_saved(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    samples = open_drive(write_video(tmp_path / "a.mp4", shades(3))).samples()
    assert [(sample.steering, sample.factors, sample.shift) for sample in samples] == [
        (0.5, {"wet": 0.1}, []),
        (-0.25, {"wet": 0.2}, ["rain", "fog"]),
        (None, {}, None),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Friday\nframe,steering\n0,0.5\n", "must name the columns"),
        (b"frame,steering\n0,0,5\n", "line 2: more cells than columns"),
        (b"frame,steering\n0,left\n", "line 2: 'steering'"),
        (b"frame,steering\n0,0.4\n1,-12.5\n", "line 3: steering is a share of full lock"),
        (b"frame,steering\n0,nan\n", "line 2: 'steering'"),
        (b"frame,steering\n0,0\n0,1\n", "line 3: frame 0 appears twice"),
        (b"frame,steering\n1,0\n2,0\n3,0\n", "frames count from 0"),
        ("frame,steering\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_labels_name_their_cause(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        open_drive(write_video(tmp_path / "a.mp4", shades(3)))


@pytest.mark.parametrize(
    "content",
    [
        b"time,lat,lon,speed\n0,1,2,3\n",
        b"0,0.5\n",
        b"frame,id,x,y\n1,1,5,5\n1,2,6,6\n",
        b"time;steering;shift\n0;0,1;D\n",
        "Zeit,Temperatur °C\n0,1\n".encode("latin-1"),
        "time\tlat\n".encode("utf-16"),
        b"",
    ],
)
def test_another_kind_of_csv_with_the_videos_name_does_not_block_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    drive = open_drive(write_video(tmp_path / "a.mp4", shades(3)))
    assert [sample.shift for sample in drive.samples()] == [None] * 3 and not drive.notes
    assert "a.csv is not taken for its labels" in drive.remarks[0]


@pytest.mark.parametrize("name", ["Take.CSV", "take.csv", "TAKE.Csv"])
def test_labels_are_found_in_any_letter_case(tmp_path, name):
    (tmp_path / name).write_text("frame,shift\n0,rain\n")
    (tmp_path / "Take").mkdir()
    (tmp_path / "Take" / "0.jpg").write_bytes(encode(shades(1)[0]))
    for drive in (write_video(tmp_path / "Take.MP4", shades(3)), tmp_path / "Take"):
        assert next(open_drive(drive).samples()).shift == ["rain"]


def test_a_drive_named_twice_counts_once(tmp_path):
    path = write_video(tmp_path / "a.mp4", shades(3))
    assert len(open_drives([path, tmp_path / ".." / tmp_path.name / "a.mp4"])) == 1


def test_fitting_holds_no_more_frames_than_its_memory_allows(tmp_path, monkeypatch):
    monkeypatch.setattr(footage, "MEMORY_BYTES", 50 * 64 * 32 * 3)
    for length in (200, 2000):
        drive = open_drive(write_video(tmp_path / f"{length}.mp4", shades(length)))
        assert len(footage.Footage([drive], 0, silently).examples(lambda image: image, "")) == 50
