"""Reading the frames of drives that are to count as nominal."""

from drivewatch.drives.drive import Drive, Sample
from drivewatch.errors import UserError
from drivewatch.images import Image, Size, check_shape, decode_as, decode_small, size_of


def read_image(drive: Drive, sample: Sample, camera: Size, size: Size | None) -> Image:
    """Returns a sample's image at `size`, or else at the camera's size. Raises UserError if it is unusable."""
    try:
        if sample.image is not None:  # before it is halved, so that an error gives its own size
            check_shape(size_of(sample.image), camera)
        jpeg = sample.frame_for(size).jpeg
        return decode_small(jpeg, camera, size) if size else decode_as(jpeg, camera)
    except ValueError as error:
        raise UserError(f"{drive.path}, frame {sample.header.frame}: {error}") from error


def refuse_shift(drive: Drive, sample: Sample) -> None:
    """Raises UserError if the sample is labelled as a shift."""
    if sample.shift:
        raise UserError(
            f"{drive.path}, frame {sample.header.frame} is labelled as a shift ({', '.join(sample.shift)}); "
            "using it would make that shift count as nominal"
        )
