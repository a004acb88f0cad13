from contextlib import suppress

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.drives import open_drive
from drivewatch.errors import UserError
from support import SHARED, shades

NAMES = ["center_2020_01_02_03_04_05_900.jpg", "center_2020_01_02_03_04_06_000.jpg"]
FORMS = {
    "bare": "{0},left.jpg,right.jpg,-0.25,0,0,1E1\n{1},left.jpg,right.jpg,0,1,0,10\n",
    "header": "\ufeffcenter,left,right,steering,throttle,brake,speed\r\nIMG/{0}, l.jpg, r.jpg, -0.25, 0, 0, 10\r\n"
    "IMG/{1}, l.jpg, r.jpg, 0, 0, 0, 10\r\n,,,\r\n",
    "windows": "C:\\Masaüstü\\a, b\\IMG\\{0},C:\\l.jpg,C:\\r.jpg,-0.25,0,0,10\nC:\\IMG\\{1},,,0,0,0,10",
    "decimal comma": "/a b/{0}, /l.jpg, /r.jpg, -0,25, 0,5, 0, 10,0\n/a b/{1}, /l.jpg, /r.jpg, -0, 0, 0, 10",
    "semicolons": "{0};l.jpg;r.jpg;-0,25;0;0;10\n{1};l.jpg;r.jpg;0;0;0;10",
    "quoted": '"{0}","l.jpg","r.jpg","-0,25","0","0","10"\n"{1}","l.jpg","r.jpg","0","0","0","10"',
}


def drive(folder, data):
    (folder / "IMG").mkdir()
    for name, image in zip(NAMES, shades(2), strict=True):
        cv2.imwrite(str(folder / "IMG" / name), image)
    (folder / "driving_log.csv").write_bytes(data)
    return open_drive(folder)


@pytest.mark.parametrize(("form", "encoding"), [*((form, "utf-8") for form in FORMS), ("windows", "cp1254")])
def test_every_form_gives_the_same_drive(tmp_path, form, encoding):
    samples = drive(tmp_path, FORMS[form].format(*NAMES).encode(encoding)).samples()
    found = [(each.frame.time, each.steering, round(each.frame.speed_mps, 2)) for each in samples]
    assert found == [(0, -0.25, 4.47), (0.1, 0, 4.47)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"{NAMES[0]},l.jpg,r.jpg,-0,25,0,0,10".encode(), "line 1.*decimal mark"),
        (f"{NAMES[0]},l.jpg,r.jpg,nan,0,0,10".encode(), "line 1.*steering"),
        (FORMS["bare"].format(*NAMES).encode("utf-16"), "not UTF-8"),
        (b"center,left,right,throttle,steering,brake,speed\n", "columns must be"),
        (b"frame,steering\n0,0.1\n", "no Udacity log"),
        (b"gone.jpg,l.jpg,r.jpg,0,0,0,1", "none of the 1 images"),
    ],
)
def test_a_bad_log_names_its_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause):
        list(drive(tmp_path, data).samples())


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 200), st.binary(max_size=3))
def test_a_damaged_log_raises_nothing_but_a_clear_error(tmp_path_factory, form, at, junk):
    data = FORMS[form].format(*NAMES).encode()
    with suppress(UserError):
        assert list(drive(tmp_path_factory.mktemp("log"), data[:at] + junk + data[at + 1 :]).samples())


def test_a_carla_recorder_log_is_told_that_it_holds_no_images(tmp_path):
    (tmp_path / "run.log").write_bytes(b"\x01\x00\x0e\x00CARLA_RECORDER" + bytes(50))
    with pytest.raises(UserError, match="no images"):
        open_drive(tmp_path / "run.log")


@pytest.mark.skipif(not SHARED.exists(), reason="the public logs are not laid out beside the checkout")
def test_the_public_logs_give_eight_frames_with_their_steering():
    logs = sorted((SHARED / "data" / "driving-logs").glob("*/driving_log.csv"))
    assert len(logs) == 9
    for log in logs:
        expected = [-0.05 * number for number in range(8)]
        if log.parent.name != "decimal-comma":
            expected = [float(line.split(",")[3]) for line in log.read_text().splitlines()[-8:]]
        assert [sample.steering for sample in open_drive(log).samples()] == pytest.approx(expected), log
