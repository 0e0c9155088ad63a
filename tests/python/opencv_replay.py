"""Does to an RGB array what a YOLO stage's notes in `explain` say, with OpenCV."""

import math

import cv2
import numpy as np

GREY = (114, 114, 114)


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def warp_matrix(notes, height, width):
    """Where `affine_warp` takes a point of a picture of that size."""
    turn = np.vstack([cv2.getRotationMatrix2D((0, 0), -notes["angle"], notes["scale"]), [0, 0, 1]])
    along_x, along_y = (math.tan(math.radians(angle)) for angle in notes["shear"])
    shear = np.array([[1, along_x, 0], [along_y, 1, 0], [0, 0, 1]])
    tilt = np.array([[1, 0, 0], [0, 1, 0], [*notes["perspective"], 1]])
    return shift(*notes["center"]) @ shear @ turn @ tilt @ shift(-width / 2, -height / 2)


def between_centers(matrix):
    """The same map for OpenCV, which has pixel centres at integers where boxes have pixel edges."""
    return shift(-0.5, -0.5) @ matrix @ shift(0.5, 0.5)


def warped(image, notes, size):
    matrix = between_centers(warp_matrix(notes, *image.shape[:2]))
    return cv2.warpPerspective(image, matrix, size[::-1], borderValue=GREY)


def resized(image, height, width):
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def letterboxed(image, notes):
    height, width = notes["resized"]
    top, left = -notes["top"], -notes["left"]
    bottom, right = notes["height"] - height - top, notes["width"] - width - left
    image = resized(image, height, width)
    return cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=GREY)


def with_hsv_gains(image, notes):
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV).astype(float)
    hsv[..., 0] = (hsv[..., 0] + 180 * notes["hue"]) % 180
    hsv[..., 1:] = np.minimum(hsv[..., 1:] * [notes["saturation"], notes["value"]], 255)
    return cv2.cvtColor(hsv.astype(np.uint8), cv2.COLOR_HSV2RGB)


def assert_resized_and_warped_alike(image, expected):
    """Each of the two steps may differ by a level, and on rare values both do."""
    difference = np.abs(image - expected.astype(int))
    assert difference.max() <= 2
    assert (difference == 2).mean() < 1e-4
