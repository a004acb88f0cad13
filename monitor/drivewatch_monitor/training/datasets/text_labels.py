"""Text label files: KITTI, DOTA and YOLO. The reader raises ValueError for a file that it cannot read."""

from pathlib import Path

from drivewatch.messages import Box
from drivewatch_monitor.training.datasets.labels import Labels, box_around

KITTI_COLUMNS = (15, 16)
DOTA_HEADER = ("imagesource:", "gsd:")
DOTA_COORDINATES, YOLO_COLUMNS = 8, 5


def read_text(file: Path) -> list[Labels]:
    """Reads a file's rows. KITTI's begin with a name, DOTA's have one after four corners, and YOLO's have none."""
    boxes, yolo_rows = [], {}
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
        cells = line.split()
        if not cells or cells[0].startswith(DOTA_HEADER):
            continue
        first_name = next((place for place, cell in enumerate(cells) if not _is_number(cell)), None)
        try:
            if first_name is None and len(cells) < YOLO_COLUMNS:
                raise ValueError("a YOLO label is a class number, a centre and a size")
            if first_name is None:
                yolo_rows[number] = [float(cell) for cell in cells]
            elif first_name == 0:
                boxes.append(_kitti_box(cells))
            elif first_name == DOTA_COORDINATES:
                corners = zip(cells[:DOTA_COORDINATES:2], cells[1:DOTA_COORDINATES:2], strict=True)
                boxes.append(box_around(cells[first_name], corners, ignored=cells[first_name + 1 :] == ["1"]))
            else:
                raise ValueError(f"'{cells[first_name]}' is no number, and the row is none of KITTI, YOLO or DOTA")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    if boxes and yolo_rows:
        raise ValueError(f"line {min(yolo_rows)} has only numbers, and other lines have names")
    return [Labels(file, [file.stem], boxes, yolo_rows=yolo_rows)]


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _kitti_box(cells: list[str]) -> Box:
    if len(cells) not in KITTI_COLUMNS:
        raise ValueError(f"it has {len(cells)} columns, and a KITTI label has {KITTI_COLUMNS[0]}")
    return box_around(cells[0], [cells[4:6], cells[6:8]])
