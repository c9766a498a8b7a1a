"""The test images that must stay out of training data."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from babelens.datasets import ImageRef, read_dataset
from babelens.datasets.image_names import ImageNames
from babelens.datasets.layouts import NoDataset
from babelens.errors import BadInput

TEST_SPLITS = ("val", "test")


def images_to_avoid(path: Path) -> Iterator[ImageRef]:
    """Those of a data set, but for its training split; or all in a plain folder."""
    images: Iterator[ImageRef]
    try:
        images = (sample.image for sample in read_dataset(path) if sample.split != "train")
    except NoDataset:
        images = iter(ImageNames(path.expanduser().absolute()))
    if (first := next(images, None)) is None:
        raise BadInput(
            f"{path} has no test images. Give a data set with a test split or none, or a folder of images."
        )
    return chain([first], images)
