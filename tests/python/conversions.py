"""What the tests of recipe_from share."""

import warnings

import numpy as np
from PIL import Image

import feedline
from support import picture

# Odd and even margins, both shapes, and images that are smaller than a crop.
SIZES = [(37, 50), (50, 37), (41, 41), (33, 71), (64, 45), (21, 90), (15, 18), (48, 64)]


def write_mixed(folder, sizes=SIZES):
    """Images of these sizes, and then a grey, a palette and a turned one."""
    rng = np.random.default_rng(0)
    (folder / "a").mkdir()
    for index, size in enumerate(sizes):
        picture(rng, *size).save(folder / "a" / f"{index:03}.{'png' if index % 2 else 'jpg'}")
    picture(rng, 40, 55).convert("L").save(folder / "a" / "grey.jpg")
    picture(rng, 52, 39).convert("P").save(folder / "a" / "palette.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(rng, 35, 60).save(folder / "a" / "turned.jpg", exif=exif)
    return folder


def convert(source, **options):
    """The recipe, and the texts of the warnings that it came with."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        content = feedline.recipe_from(source, **options)
    ours = [each for each in caught if each.category is feedline.ConversionWarning]
    return content, [str(each.message) for each in ours]


def rows(content, data):
    """Each image by itself, with the path of its file."""
    with feedline.Loader(content, data=data, batch_size=1, fields=("images", "paths")) as loader:
        for images, (path,) in loader:
            yield np.stack(images)[:, 0] if isinstance(images, list) else images[0], path


def opened(path):
    """As torchvision's and timm's datasets read a file."""
    with Image.open(path) as image:
        return image.convert("RGB")


def assert_same_images(content, data, reference):
    """`reference` is given each file's path."""
    count = 0
    for ours, path in rows(content, data):
        np.testing.assert_array_equal(ours, np.asarray(reference(path)), path, strict=True)
        count += 1
    assert count > 0
