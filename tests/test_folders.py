"""Folders as people have them: several cameras, KITTI, DonkeyCar tubs, CARLA routes, and folders of drives."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.drives import drive_paths, open_drive
from drivewatch.drives.paths import passed_over
from drivewatch.drives.rigs import choose_drives
from drivewatch.drives.series import find_series
from drivewatch.errors import UserError
from drivewatch.images import encode
from support import shades, write_video

JPEGS = [encode(image) for image in shades(24)]


def lay_out(folder, *patterns, count=5):
    """Writes a series for each pattern. The shades of the second begin at 5, and so on."""
    for place, pattern in enumerate(patterns):
        for number in range(count):
            path = folder / pattern.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(JPEGS[place * count + number])
    return folder


def shades_of(drive):
    return [round(sample.image.mean() / 10) for sample in drive.samples()]


@pytest.mark.parametrize(
    "patterns",
    [
        ("{:06}_rgb.jpg", "{:06}_depth.png", "{:06}_semseg.png"),
        ("{}.png", "{}_depth.png"),
        ("RGB_{}.jpg", "SemanticSegmentation_{}.png"),
        ("rgb/{:04}.jpg", "depth/{:04}.png", "topdown/encoded_{:04}.png"),
        ("{}.jpg", "depth/{}.png"),
        ("CameraRGB/{}.png", "CameraSeg/{}.png", "DepthCamera/{}.png"),
        ("photos/{}.png", "depth/{}.png"),
    ],
    ids=str,
)
def test_the_photographs_are_taken_from_among_other_kinds_of_picture(tmp_path, patterns):
    drive = open_drive(lay_out(tmp_path, *patterns))
    assert shades_of(drive) == [0, 1, 2, 3, 4] and not drive.notes and not passed_over([tmp_path])
    assert "was read" in drive.remarks[0] and "20 a second" in drive.remarks[1]


@pytest.mark.parametrize(
    ("patterns", "second"),
    [
        (("center_2020_01_02_03_04_0{}_900.jpg", "left_2020_01_02_03_04_0{}_900.jpg"), "left"),
        (("log__CAM_FRONT__15331516{}04.jpg", "log__CAM_FRONT_LEFT__15331516{}11.jpg"), "cam_front_left"),
        (("camera/rgb_front/{}.jpg", "camera/rgb_front_left/{}.jpg"), "rgb_front_left"),
        (("image_02/data/{}.png", "image_03/data/{}.png"), "image_03"),
        (("ring_front_center/{}.png", "ring_rear_left/{}.png"), "ring_rear_left"),
        (("rgb/{}.png", "rgb_left/{}.png"), "rgb_left"),
    ],
    ids=str,
)
def test_the_front_camera_is_taken_and_the_others_are_named(tmp_path, patterns, second):
    drive = open_drive(lay_out(tmp_path, *patterns))
    assert shades_of(drive) == [0, 1, 2, 3, 4] and second in drive.notes[0] and drive_paths([tmp_path]) == [tmp_path]
    chosen = open_drive(tmp_path, camera=second)
    assert shades_of(chosen) == [5, 6, 7, 8, 9] and not chosen.notes
    with pytest.raises(UserError, match="no camera 'roof'"):
        open_drive(tmp_path, camera="roof")


@pytest.mark.parametrize(
    ("patterns", "second"),
    [
        (("cam0_{:04}.jpg", "cam1_{:04}.jpg"), "cam1"),
        (("cam0_16000{}00.jpg", "cam1_16000{}07.jpg"), "cam1"),
        (("{:04}_0.jpg", "{:04}_1.jpg"), "1"),
        (("{}.jpg", "{}.png"), "png"),
        (("left{}.jpg", "right{}.jpg"), "right"),
        (("day_{}.jpg", "night_{}.jpg"), "night"),
        (("normal_{}.jpg", "traffic_flow_{}.jpg"), "traffic_flow"),
        (("cam0/{}.jpg", "cam1/{}.jpg"), "cam1"),
    ],
    ids=str,
)
def test_without_an_obvious_one_the_series_are_named(tmp_path, patterns, second):
    with pytest.raises(UserError, match=f"{second}; choose one with --camera"):
        open_drive(lay_out(tmp_path, *patterns))
    assert shades_of(open_drive(tmp_path, camera=second)) == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    "names",
    [
        ["0.05", "0.1", "0.25", "0.5", "1", "1.5", "10.0"],
        ["t_-2", "t_-1", "t_0", "t_1"],
        ["frame-1", "frame-2", "frame-10"],
        ["1600000000.9", "1600000000.95", "1600000001.0"],
        ["1600000000_900000000", "1600000000_950000000", "1600000001_0", "1600000001_950000000"],
        ["2020-01-02_10-59-58", "2020-01-02_10-59-59", "2020-01-02_11-00-00"],
        ["0_left", "1_straight", "2_straight", "3_left", "4_right", "5_right"],
        ["0_-0.25", "1_0.5", "2_0.5", "3_-0.25", "4_0.0"],
        ["31-05-2024_23-59-59", "01-06-2024_00-00-00", "01-06-2024_00-00-01"],
        ["05-31-2024_23-59-59", "06-01-2024_00-00-00", "06-01-2024_00-00-01"],
        ["1700000001.0", "1700000001.50000000", "1700000001.150000000"],
        ["a81f", "c2d9e", "f00b", "zebra"],
    ],
    ids=lambda names: names[0],
)
def test_one_series_stays_one_and_sorts_by_value(names):
    files = [Path(f"{name}.jpg") for name in names]
    assert list(find_series(files[::-1]).values()) == [files]


@given(st.lists(st.text("ab_-.019", min_size=1, max_size=9), min_size=1, max_size=20, unique=True))
def test_every_file_is_in_just_one_series(names):
    files = [Path(f"{name}.jpg") for name in names]
    assert sorted(file for series in find_series(files).values() for file in series) == sorted(files)


def test_a_series_goes_by_any_part_of_its_files_names_and_a_time_of_day_is_no_count(tmp_path):
    lay_out(tmp_path / "a", "{}_yaw60.png", "{}_yaw-60.png")
    assert shades_of(open_drive(tmp_path / "a", camera="yaw-60")) == [5, 6, 7, 8, 9]
    drive = open_drive(lay_out(tmp_path / "b", "IMG_20240501_12595{}.jpg", "IMG_20240501_13000{}.jpg"))
    assert shades_of(drive) == list(range(10)) and not drive.notes


def test_a_stray_image_is_no_frame(tmp_path):
    (lay_out(tmp_path, "{}.jpg") / "map.png").write_bytes(JPEGS[9])
    drive = open_drive(tmp_path)
    assert shades_of(drive) == [0, 1, 2, 3, 4] and "map.png" in drive.remarks[-1]


@pytest.mark.parametrize("named", ["", "image_02", "image_02/data"])
def test_kitti_has_its_own_clock_and_speed(tmp_path, named):
    lay_out(tmp_path, "image_02/data/{:010}.png")
    stamps = "".join(f"2011-09-26 13:02:25.{n}64389445\r\n" for n in range(5))
    (tmp_path / "image_02" / "timestamps.txt").write_text(stamps)
    (tmp_path / "oxts" / "data").mkdir(parents=True)
    (tmp_path / "oxts" / "data" / f"{4:010}.txt").write_text("0 " * 8 + "3 4 " + "0 " * 20)
    (tmp_path / "image_02" / "data" / f"{1:010}.png").unlink()
    drive = open_drive(*drive_paths([tmp_path / named]))
    frames = [sample.header for sample in drive.samples()]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.2, 0.3, 0.4], abs=1e-5)
    assert frames[-1].speed_mps == 5 and not drive.remarks and not passed_over([tmp_path / named])
    (tmp_path / "image_02" / "timestamps.txt").write_text(stamps[:62])
    with pytest.raises(UserError, match="2 lines"):
        open_drive(tmp_path)


@pytest.mark.parametrize(
    ("images", "records"), [("rgb", "measurements/{}.json"), ("camera/rgb_front", "anno/{}.json.gz")]
)
def test_a_route_has_its_speed_and_steering_and_labels_go_over_them(tmp_path, images, records):
    route = lay_out(tmp_path / "route", images + "/{}.jpg")
    (route / records).parent.mkdir()
    for number in range(5):
        data = json.dumps({"speed": 8, "steer": number / 10}).encode()
        (route / records.format(number)).write_bytes(gzip.compress(data) if records.endswith("gz") else data)
    (tmp_path / "route.csv").write_text("frame,shift,speed_mps\n4,rain,2\n")
    *_, before, last = open_drive(route).samples()
    assert [(each.steering, each.header.speed_mps, each.shift) for each in (before, last)] == [
        (0.3, 8, None),
        (0.4, 2, ["rain"]),
    ]
    (route / records.format(2)).write_bytes(b"{")
    with pytest.raises(UserError, match=r"2\.json.* is damaged"):
        list(open_drive(route).samples())


def tub(folder, version=2):
    lay_out(folder, "images/{}_cam.jpg" if version == 2 else "{}_cam.jpg", count=12)
    records = [
        {"cam/image_array": f"{n}_cam.jpg", "user/angle": n / 20, "user/mode": "user"}
        | ({"_index": n, "_timestamp_ms": 1e12 + 50 * n} if version == 2 else {"milliseconds": 50 * n})
        for n in range(12)
    ]
    records[11] |= {"user/mode": "local", "pilot/angle": -1}
    if version == 2:
        for name, part in (("catalog_2.catalog", records[:6]), ("catalog_10.catalog", records[6:])):
            (folder / name).write_text("\n".join(map(json.dumps, part)) + "\n")
        (folder / "manifest.json").write_text('[]\n[]\n{}\n{}\n{"deleted_indexes": [4, 5, 6, 7]}\n')
    else:
        for number, record in enumerate(records):
            (folder / f"record_{number}.json").write_text(json.dumps(record))
        (folder / "meta.json").write_text('{"exclude": [4, 5, 6, 7]}')
    return folder


@pytest.mark.parametrize(("version", "named"), [(2, ""), (2, "images"), (1, "")])
def test_a_tub_is_read_without_its_deleted_records(tmp_path, version, named):
    drive = open_drive(tub(tmp_path, version) / named)
    assert shades_of(drive) == [0, 1, 2, 3, 8, 9, 10, 11] and "4 deleted records" in drive.remarks[0]
    assert [(each.steering, each.header.time) for each in drive.samples()][-2:] == [(0.5, 0.5), (-1, 0.55)]


def test_a_folder_of_drives_of_any_kind_stands_for_all_of_them(tmp_path):
    lay_out(tmp_path, "images-1/{}.jpg", "town/route_0/rgb/{}.jpg", "town/route_0/depth/{}.png", "log/IMG/{}.jpg")
    (tmp_path / "log" / "Driving_Log.CSV").write_text("0.jpg,0,0,0,0\n")
    tub(tmp_path / "tubs" / "monday")
    write_video(tmp_path / "town" / "a.mp4", shades(3))
    (tmp_path / "cover.jpg").write_bytes(JPEGS[0])
    (tmp_path / "town" / "circle").symlink_to(tmp_path)
    found = {str(path.relative_to(tmp_path)): open_drive(path).count() for path in drive_paths([tmp_path])}
    assert found == {"images-1": 5, "log": 1, "town/a.mp4": 3, "town/route_0": 5, "tubs/monday": 8}
    assert not passed_over([tmp_path])
    write_video(tmp_path / "images-1" / "other.mp4", shades(3))
    assert "images-1: passed over other.mp4" in passed_over([tmp_path])[0]
    with pytest.raises(UserError, match="holds 5 drives"):
        open_drive(tmp_path)


@pytest.mark.parametrize("camera", ["hood", "Hood/"])
def test_a_camera_of_any_name_is_chosen_among_subfolders_and_videos_and_nothing_goes_unsaid(tmp_path, camera):
    lay_out(tmp_path, "mon/Hood/{}.jpg", "mon/bumper/{}.jpg", "mon/route/rgb/{}.jpg", "tue/lap/{}.jpg")
    for name in ("tue/hood", "tue/hood_2", "tue/bumper", "wed/hood/a", "wed/bumper/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(tmp_path / f"{name}.mp4", shades(3))
    paths, (left_out, unnamed) = choose_drives([tmp_path], camera)
    found = {str(path.relative_to(tmp_path)) for path in paths}
    assert found == {"mon/Hood", "mon/route", "tue/lap", "tue/hood.mp4", "tue/hood_2.mp4", "wed/hood/a.mp4"}
    assert left_out.endswith(": mon/bumper, tue/bumper.mp4, wed/bumper/a.mp4") and unnamed.endswith(": tue/lap")
    assert open_drive(tmp_path / "wed", camera=camera).path == tmp_path / "wed/hood/a.mp4"
    named = sorted((tmp_path / "tue").glob("*.mp4"))
    assert choose_drives(named, camera) == (named, []), "a drive that is named is never left out"
    paths, (mistyped,) = choose_drives([tmp_path / "wed"], "hod")
    assert len(paths) == 2 and "not named 'hod'" in mistyped
