"""One set of boxes, saved in every format and as people save them."""

import json
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.errors import UserError
from drivewatch.images import encode
from drivewatch_monitor.training.datasets.image import LabelledImage, parse_classes
from drivewatch_monitor.training.datasets.labels import Labels
from drivewatch_monitor.training.datasets.sets import read_labelled, split_blocks
from drivewatch_monitor.training.datasets.yolo import refuse_corners, refuse_undeclared_poses
from support import SHARED

KITTI = "Car 0.00 0 -1.5 10.00 5.00 50.00 25.00 1.5 1.6 3.7 0.1 1.7 28.2 -1.5\n"
VOC = (
    "<annotation><filename>C:\\old\\1.png</filename><size><width>100</width><height>50</height></size><object>"
    "<name>Car</name><bndbox><xmin>10</xmin><ymin>5.0</ymin><xmax>50</xmax><ymax>25</ymax></bndbox>"
    "<part><name>wheel</name></part></object></annotation>"
)


def coco(image_id=1, **changes):
    images = [{"id": 1, "file_name": "val\\1.png", "width": 100, "height": 50}, {"id": 2, "file_name": "2.jpg"}]
    objects = [{"image_id": image_id, "category_id": 7, "bbox": [10, 5, 40, 20], **changes}]
    return json.dumps({"images": images, "categories": [{"id": 7, "name": "Car"}], "annotations": objects})


FORMS = {
    "kitti": {"label_2/1.txt": KITTI, "label_2/2.txt": "", "calib/1.txt": "P0: 7.2 0 6.1 0 0 7.2 1.7 0 0 0 1 0\n"},
    "kitti from windows": {"label_2/1.TXT": "\ufeff" + KITTI.replace(" ", "  ").replace("\n", " \r\n\r\n")},
    "voc": {"Annotations/1.xml": VOC, "ImageSets/Main/train.txt": "1\n2\n"},
    "voc renamed": {"Annotations/other.xml": VOC},
    "yolo": {
        "labels/1.txt": "1 0.3 0.3 0.4 0.4",
        "data.yaml": "train: D:/x\nnames: ['Bus', 'Car']",
        "README.txt": "Hi",
    },
    "yolo outline": {"images/1.txt": "0 0.1 0.1 0.5 0.1 0.5 0.5", "images/classes.txt": "Car\r\n"},
    "yolo with numbered names": {"labels/1.txt": "3 0.3 0.3 0.4 0.4", "set.yml": "names:\n  3: Car"},
    "coco": {"annotations/val.json": coco(), "other.json": "{}"},
    "coco with captions and keypoints": {
        "annotations/instances_val.json": coco(),
        "annotations/person_keypoints_val.json": coco(),
        "annotations/captions_val.json": '{"images": [{"id": 1}], "annotations": [{"caption": "a road"}]}',
    },
    "yolo pose": {"labels/1.txt": "0 0.3 0.3 0.4 0.4 0.2 0.2 2 0 0 0", "data.yaml": "names: [Car]\nkpt_shape: [2, 3]"},
    "yolo oriented": {"labels/1.txt": "0 0.3 0.1 0.5 0.3 0.3 0.5 0.1 0.3", "data.yaml": "names: [Car]"},
    "dota": {"labelTxt/1.txt": "imagesource:x\ngsd:null\n30 5 50 15 30 25 10 15 Car 0"},
    "voc turned": {
        "1.xml": "<annotation><object><name>Car</name><robndbox><cx>30</cx><cy>15</cy><w>20</w><h>40</h>"
        "<angle>1.57079633</angle></robndbox></object></annotation>"
    },
    "labelme xml": {
        "1.xml": "<annotation><object><name>Bus</name><deleted>1</deleted></object><object><name>Car</name><polygon>"
        "<pt><x>10</x><y>5</y></pt><pt><x>50</x><y>9</y></pt><pt><x>20</x><y>25</y></pt></polygon></object></annotation>"
    },
    "labelme json": {
        "1.json": '{"imagePath": "1.jpg", "shapes": [{"label": "Car", "points": [[50, 25], [10, 5]]}, '
        '{"label": "x", "shape_type": "point", "points": [[1, 1]]}]}'
    },
    "cvat": {
        "annotations.xml": '<annotations><image name="1.jpg"><tag label="day"/>'
        '<box label="Car" xtl="20" ytl="-5" xbr="40" ybr="35" rotation="90"/></image>'
        '<image name="2.JPG"/></annotations>'
    },
    "coco with mixed ids": {"_annotations.coco.json": coco("1")},
}


def read(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (folder / "images").mkdir(exist_ok=True)
    for name in ("1.jpg", "2.JPG"):
        (folder / "images" / name).write_bytes(cv2.imencode(".jpg", np.zeros((50, 100, 3), np.uint8))[1])
    notes = []
    return read_labelled([folder], notes), " ".join(notes)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_boxes(tmp_path, form):
    (first, second), notes = read(tmp_path, FORMS[form])
    (box,) = first.boxes
    assert (box.label, second.boxes) == ("Car", [])
    assert (box.left, box.top, box.right, box.bottom) == pytest.approx((10, 5, 50, 25))
    assert "without an image" not in notes


@pytest.mark.parametrize(
    "files",
    [
        {"1.txt": KITTI.replace("Car", "DontCare")},
        {"1.xml": VOC.replace("<bndbox>", "<difficult>1</difficult><bndbox>")},
        {"a.json": coco(iscrowd=1)},
    ],
)
def test_regions_that_do_not_count_are_known_in_each_format(tmp_path, files):
    assert read(tmp_path, files)[0][0].boxes[0].label == "DontCare"


@pytest.mark.parametrize("text", ["a: 1\n---\nb: 2", "names: [Bus]", "names: [Car]\nkpt_shape: x"])
def test_a_yaml_file_above_a_data_set_that_names_its_classes_is_left_alone(tmp_path, text):
    (tmp_path / "other.yml").write_text(text)
    images, _ = read(tmp_path / "set", {"1.txt": "0 0.3 0.3 0.4 0.4", "classes.txt": "Car"})
    assert images[0].boxes[0].label == "Car"


def test_boxes_that_reach_past_the_image_are_noted(tmp_path):
    assert "reach well past" in read(tmp_path, {"a.json": coco(bbox=[60, 20, 90, 45])})[1]


def test_a_label_without_its_image_is_named(tmp_path):
    images, notes = read(tmp_path, {"label_2/1.txt": KITTI, "label_2/9.txt": KITTI})
    assert len(images) == 2 and "label_2/9.txt" in notes and "1 images have no label file" in notes


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "holds no KITTI"),
        ({"9.txt": KITTI}, "without an image were left out: 9.txt"),
        ({"1.txt": KITTI + "Car 1 2\n"}, "1.txt: line 2"),
        ({"1.txt": KITTI.replace("10.00", "nan")}, "1.txt"),
        ({"1.txt": KITTI.encode("utf-16")}, "not UTF-8"),
        ({"1.txt": "0 30 15 40 20", "classes.txt": "Car"}, "shares of the image"),
        ({"1.txt": "0 0.3 0.3 0.4 0.4 0.9", "classes.txt": "Car"}, "confidence"),
        ({"1.txt": "0 0.6 0.5 0.1 0.1 0.58 0.5 0.62 0.5", "classes.txt": "Car"}, "keypoints"),
        ({"1.txt": "0 0.6 0.5 0.1 0.1 0.58 0.5 2", "classes.txt": "Car"}, "kpt_shape"),
        ({"1.txt": "0 0.3 0.3 0.4 0.4", "a.yaml": "names: [Car]\nkpt_shape: [2, 2]"}, "4 keypoint values"),
        ({"1.json": '{"version": "5.2", "shapes": [{"label": "Ca'}, "1.json"),
        ({"1.json": '{"version": "5.2", "fl'}, "1.json"),
        ({"a.json": coco(bbox=[0.1, 0.1, 0.4, 0.4])}, "must be in pixels"),
        ({"1.txt": "0 0.3 0.3 0.4 0.4", "classes.txt": "Car", "a.yaml": "names: [Bus]"}, "differently"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        ({"1.xml": "<annotation><object><name>Car</name></object></annotation>"}, "neither a <bndbox>"),
        ({"1.txt": "0 0.3 0.3 0.4 0.4"}, "need their class names"),
        ({"1.txt": "5 0.3 0.3 0.4 0.4", "classes.txt": "Car"}, "uses class 5"),
        ({"1.xml": VOC[:-20]}, "not well-formed"),
        ({"1.xml": VOC.replace("<xmin>10</xmin>", "")}, "1.xml"),
        ({"1.xml": VOC.replace("100", "200")}, "was it resized"),
        ({"1.xml": VOC, "1.txt": KITTI}, "both label"),
        ({"a.json": coco(3)}, "unlisted"),
    ],
)
def test_bad_labels_name_their_cause(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, files)


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 300), st.binary(max_size=3))
def test_damaged_labels_raise_nothing_but_a_clear_error(tmp_path_factory, form, at, junk):
    name, text = next(iter(FORMS[form].items()))
    data, at = text.encode(), at % len(text)
    with suppress(UserError):
        images, _ = read(tmp_path_factory.mktemp("damaged"), FORMS[form] | {name: data[:at] + junk + data[at + 1 :]})
        assert all(box.left <= box.right for image in images for box in image.boxes)


@pytest.mark.parametrize("masks", ["SegmentationClass", "masks", "Annotations/semantic", "images"])
def test_a_mask_is_never_taken_for_the_photo(tmp_path, masks):
    mask = cv2.imencode(".png", np.zeros((50, 100), np.uint8))[1].tobytes()
    files = {f"{masks}/{name}.png": mask for name in (("1_mask", "2_mask") if masks == "images" else "12")}
    images, _ = read(tmp_path, {"Annotations/1.xml": VOC} | files)
    assert [image.source.name for image in images] == ["1.jpg", "2.JPG"]


@pytest.mark.parametrize(
    ("named", "labels"),
    [("images/val", ["Van"]), ("labels/val", ["Van"]), ("images/train", ["Car"]), ("data.yaml", ["Car", "Van"])],
)
def test_a_description_or_one_split_can_be_named_alone(tmp_path, monkeypatch, named, labels):
    photo = cv2.imencode(".jpg", np.zeros((50, 100, 3), np.uint8))[1].tobytes()
    files = {"data.yaml": "path: D:/old\ntrain: images/train\nval: ../images/val\nnames: [Car, Van]"}
    for number, split in enumerate(("train", "val")):
        files |= {f"images/{split}/1.jpg": photo, f"labels/{split}/1.txt": f"{number} 0.3 0.3 0.4 0.4"}
    read(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    assert [box.label for image in read_labelled([Path(named)], []) for box in image.boxes] == labels


@given(st.integers(0, 10_000), st.integers(3, 12))
def test_a_set_of_outlines_is_not_taken_for_poses(seed, corners):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, corners, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    rows = [[0, *(rng.uniform(0.2, 0.8, 2) + rng.uniform(0.01, 0.2) * ring).ravel()] for _ in range(10)]
    assert refuse_undeclared_poses([Labels(Path("a"), [], [], yolo_rows=dict(enumerate(rows)))]) is None


def test_two_splits_with_the_same_names_stay_apart(tmp_path):
    read(tmp_path / "train", {"labels/1.txt": KITTI})
    read(tmp_path / "val", {"labels/1.txt": KITTI.replace("Car", "Van")})
    labels = {image.source.parts[-3]: image.boxes[0].label for image in read_labelled([tmp_path], []) if image.boxes}
    assert labels == {"train": "Car", "val": "Van"}


@given(st.integers(24, 3000))
def test_held_out_blocks_are_apart_from_the_training_images(count):
    training, blocks = split_blocks([LabelledImage(str(number), b"", []) for number in range(count)])
    trained, held = ({int(image.name) for image in each} for each in (training, [i for b in blocks for i in b]))
    assert len(blocks) >= 2 and 0.15 < len(held) / count < 0.35 and len(trained) > 0.6 * count
    assert not trained & {number + step for number in held for step in ((-1, 0, 1) if count > 200 else (0,))}


def test_classes_can_be_joined():
    assert parse_classes("vehicle=Car+truck, person") == {"vehicle": ["vehicle", "car", "truck"], "person": ["person"]}
    with pytest.raises(UserError, match="repeats"):
        parse_classes("a=car,car")


@pytest.mark.skipif(not SHARED.exists(), reason="the public label files are not laid out beside the checkout")
@pytest.mark.parametrize("name", ["coco-carla", "coco-from-kitti", "kitti-resaved", "voc-from-kitti"])
def test_public_label_files_parse_and_their_missing_images_are_named(name):
    with pytest.raises(UserError, match=r"without an image were left out: 00"):
        read_labelled([SHARED / "data" / "label-files" / name], [])


def test_a_split_list_and_cvats_folder_of_images_stand_for_their_images(tmp_path):
    jpeg = encode(np.zeros((40, 80, 3), np.uint8))
    for split, row in (("train", "0 0.25 0.5 0.5 1"), ("val", "0 0.75 0.5 0.5 1")):
        for name, data in ((f"yolo/images/{split}/a.jpg", jpeg), (f"yolo/labels/{split}/a.txt", row.encode())):
            (tmp_path / name).parent.mkdir(parents=True)
            (tmp_path / name).write_bytes(data)
    (tmp_path / "yolo" / "classes.txt").write_text("car")
    (tmp_path / "yolo" / "val.txt").write_text("C:\\data\\images\\val\\a.jpg\r\n")
    (tmp_path / "cvat" / "images").mkdir(parents=True)
    (tmp_path / "cvat" / "images" / "a.jpg").write_bytes(jpeg)
    box = '<box label="car" xtl="40" ytl="0" xbr="80" ybr="40"/>'
    xml = f'<annotations><image name="a.jpg" width="80" height="40">{box}</image></annotations>'
    (tmp_path / "cvat" / "annotations.xml").write_text(xml)
    for named in ("yolo/val.txt", "cvat/images"):
        (image,) = read_labelled([tmp_path / named], [])
        assert [(box.left, box.right) for box in image.boxes] == [(40, 80)]
    (tmp_path / "yolo" / "val.txt").write_text("images/val/b.jpg")
    with pytest.raises(UserError, match="lists 1 images, and 0"):
        read_labelled([tmp_path / "yolo" / "val.txt"], [])


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.4, 0.9]))
def test_yolo_rows_of_corners_are_refused_and_those_of_centres_are_not(seed, largest):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0.8 * largest, largest, (40, 2))
    corners = rng.uniform(0, 1 - sizes)

    def labels(*columns):
        rows = np.column_stack([np.zeros(40), *columns]).tolist()
        return [Labels(Path("a"), [], [], yolo_rows=dict(enumerate(rows)))]

    refuse_corners(labels(corners + sizes / 2, sizes))
    with pytest.raises(UserError, match="left, top, right and bottom"):
        refuse_corners(labels(corners, corners + sizes))
