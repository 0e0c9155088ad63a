"""The stages that follow Albumentations, against OpenCV and NumPy with the same draws."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import feedline
from painted_objects import assert_painted, row_recipe, rows, write_painted
from replay import box_of
from support import alike, drawn, epoch, explain, picture, recipe, run, write_blanks

SIZES = [(64, 64), (48, 70), (37, 90), (81, 33), (5, 3), (1, 1), (2, 40), (96, 56)] * 2
NUMPY_PADDINGS = ["constant", "edge", "reflect", "symmetric"]
BORDERS = [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT_101, cv2.BORDER_REFLECT]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Images, and beside their folder their masks, also at twice the size."""
    root, rng = tmp_path_factory.mktemp("effects"), np.random.default_rng(0)
    for folder in ("images", "masks", "doubled"):
        (root / folder).mkdir()
    for index, (height, width) in enumerate(SIZES):
        picture(rng, height, width).save(root / f"images/{index:02}.png")
        mask = rng.integers(0, 9, (height, width), dtype=np.uint8)
        Image.fromarray(mask).save(root / f"masks/{index:02}.png")
        Image.fromarray(doubled(mask)).save(root / f"doubled/{index:02}.png")
    return root / "images"


@pytest.fixture(params=[3, 1], ids=["rgb", "grey"])
def replayed(request, data):
    """For a stage: each result, its source and what was drawn."""

    def replay(name, options):
        content = row_recipe({name: options}, decode={"channels": request.param})
        lines = explain(content, data, "--count", len(SIZES))
        for row, line in zip(rows(content, data, ["images"]), lines, strict=True):
            source = np.array(
                Image.open(line["path"]).convert("L" if request.param == 1 else "RGB")
            )
            ours = row.images[..., 0] if request.param == 1 else row.images
            yield ours, source, drawn(line, name)

    return replay


def doubled(pixels):
    return pixels.repeat(2, 0).repeat(2, 1)


def assert_close(ours, theirs, levels=0):
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).max() <= levels


def test_quarter_turns_and_transposing_are_numpys(replayed):
    turns = set()
    for ours, source, notes in replayed("quarter_turn", {}):
        assert_close(ours, np.rot90(source, notes["turns"]))
        turns.add(notes["turns"])
    assert turns == {0, 1, 2, 3}
    for ours, source, notes in replayed("transpose", {}):
        assert_close(ours, source.swapaxes(0, 1) if notes["applied"] else source)


def test_check_knows_the_size_after_a_turn_only_if_it_is_certain():
    def size_after(stage, size):
        done = run("check", "-", input=json.dumps(recipe({"resize": {"size": size}}, stage)))
        return " ".join(done.stdout.splitlines()[3].split()[1:-2])

    assert size_after("quarter_turn", [8, 8]) == "8 high x 8 wide x 3"
    assert size_after({"quarter_turn": {"turns": [1, 3]}}, [8, 9]) == "9 high x 8 wide x 3"
    assert size_after({"transpose": {"p": 1}}, [8, 9]) == "9 high x 8 wide x 3"
    for stage in ["quarter_turn", "transpose", {"quarter_turn": {"turns": 1, "p": 0.5}}]:
        assert "high" not in size_after(stage, [8, 9])


@pytest.mark.parametrize(("mode", "border"), list(zip(NUMPY_PADDINGS, BORDERS, strict=True)))
def test_random_affine_is_opencvs_warp(replayed, mode, border):
    options = {"scale": [0.7, 1.3], "scale_y": [0.8, 1.5], "rotate": 60, "shear_x": 20}
    options |= {"shear_y": 10, "translate_x": 0.2, "translate_y": 0.1, "padding_mode": mode}
    for ours, source, notes in replayed("random_affine", options):
        center = (np.array(source.shape[1::-1]) - 1) / 2
        shear_x, shear_y = -np.tan(np.radians(notes["shear"]))
        turn = cv2.getRotationMatrix2D((0, 0), -notes["angle"], 1)[:, :2]
        linear = np.array([[1, shear_x], [shear_y, 1]]) @ turn @ np.diag(notes["scale"])
        matrix = np.column_stack([linear, center + notes["translate"] - linear @ center])
        theirs = cv2.warpAffine(source, matrix, source.shape[1::-1], borderMode=border)
        assert_close(ours, theirs, 1)


def test_resize_to_height_keeps_the_proportions_up_to_a_width(replayed):
    options = {"height": 20, "max_width": 40, "antialias": False}
    for ours, source, _ in replayed("resize_to_height", options):
        width = min(round(source.shape[1] * 20 / source.shape[0]), 40)
        assert_close(ours, cv2.resize(source, (width, 20)), 1)


@pytest.mark.parametrize(
    ("position", "corner"),
    [("top_left", (0, 0)), ("top_right", (0, -5)), ("bottom_left", (-7, 0)), ("center", (-3, -2))],
)
def test_pad_places_the_picture(tmp_path, position, corner):
    content = recipe({"pad": {"min_size": [11, 6], "multiple": 4, "position": position}})
    (line,) = explain(content, write_blanks(tmp_path, [(5, 3)]), "--count", 1)
    assert box_of(drawn(line, "pad")) == [*corner, 12, 8]


def test_objects_follow_turns_and_warps(tmp_path):
    painted = write_painted(tmp_path)
    warp = {"random_affine": {"scale": [0.8, 1], "scale_y": [1, 1.2], "rotate": 30, "shear_x": 9}}
    found = rows(row_recipe("quarter_turn", "transpose", warp), painted.path, epochs=2)
    assert sum(len(row.boxes) for row in found) > 20
    for row in found:
        assert_painted(row)


def test_only_mirrors_need_the_order_of_keypoints(tmp_path):
    painted = write_painted(tmp_path, keypoints=["a", "b", "c"])
    for row in rows(row_recipe("quarter_turn"), painted.path):
        assert_painted(row)
    with pytest.raises(feedline.Error, match=r"set transpose\.p to 0"):
        rows(row_recipe("transpose"), painted.path)
    with pytest.raises(feedline.Error, match="copies of objects that have no boxes"):
        rows(row_recipe({"random_affine": {"padding_mode": "reflect"}}), painted.path)


@pytest.mark.parametrize("in_masks", [False, True])
def test_masks_and_pairs_turn_and_only_masks_may_get_holes(data, in_masks):
    folder, labels = str(data.parent / "doubled"), {"0-255": "0-255"}
    fields = {
        "large_mask": {"type": "mask", "folder": folder, "mask_labels": labels},
        "large_image": {"type": "image", "folder": folder, "channels": 1},
    }
    holes = {"erase_holes": {"count": 3, "random_fill": "pixels", "masks": in_masks}}
    source = {"masks": str(data.parent / "masks"), "fields": fields}
    content = row_recipe(
        "quarter_turn", {"transpose": {"p": 1}}, holes, source=source, mask_fill=77
    )
    lines = explain(content, data, "--count", len(SIZES))
    for row, line in zip(rows(content, data, ["masks", *fields]), lines, strict=True):
        stored = np.array(Image.open(line["path"].replace("images/", "masks/")))
        expected = np.rot90(stored, drawn(line, "quarter_turn")["turns"]).T.copy()
        assert_close(row.large_image[..., 0], doubled(expected))
        for top, left, height, width in map(box_of, drawn(line, "erase_holes")["holes"] * in_masks):
            expected[top : top + height, left : left + width] = 77
        assert_close(row.masks, expected)
        assert_close(row.large_mask, doubled(expected))


def test_holes_have_their_sizes_and_fill(replayed):
    options = {"count": [0, 4], "height": [2, 9], "width": 6, "unit": "pixels", "fill": 200}
    counts = set()
    for ours, source, notes in replayed("erase_holes", options):
        counts.add(len(notes["holes"]))
        for top, left, height, width in map(box_of, notes["holes"]):
            assert source[top : top + height, left : left + width].shape[:2] == (height, width)
            assert min(2, len(source)) <= height <= 9
            assert width == min(6, source.shape[1])
            source[top : top + height, left : left + width] = 200
        assert_close(ours, source)
    assert {0, 4} <= counts


def test_tables_follow_their_formulas(replayed):
    for ours, source, notes in replayed("gamma", {"gamma": [0.3, 3]}):
        assert_close(ours, ((source / 255) ** notes["gamma"] * 255).astype(np.uint8))
    for ours, source, _ in replayed("gamma", {"gamma": 1}):
        assert_close(ours, source)
    for ours, source, notes in replayed("brightness_contrast", {"brightness": 0.5, "contrast": 1}):
        scaled = source.astype(np.float32) * (1 + notes["contrast"]) + 255 * notes["brightness"]
        assert_close(ours, scaled.clip(0, 255).astype(np.uint8))


def test_channels_shift_and_shuffle(replayed):
    for ours, source, notes in replayed("rgb_shift", {"red": 255, "blue": [5, 9]}):
        shift = np.array(notes["shift"]) if source.ndim == 3 else 0
        assert_close(ours, (source + shift).clip(0, 255))
    for ours, source, notes in replayed("channel_shuffle", {}):
        assert sorted(notes["order"]) == [0, 1, 2]
        assert_close(ours, source[..., notes["order"]] if source.ndim == 3 else source)


def test_hsv_shift_goes_through_opencvs_hsv(replayed):
    for ours, source, notes in replayed("hsv_shift", {"hue": 360, "saturation": 99, "value": 99}):
        if source.ndim == 2:
            assert_close(ours, (source.astype(int) + int(notes["value"])).clip(0, 255))
            continue
        h, s, v = cv2.cvtColor(source, cv2.COLOR_RGB2HSV).astype(int).transpose(2, 0, 1)
        shifted = [(h + notes["hue"] // 2) % 180, (s + int(notes["saturation"])) * (s > 0)]
        hsv = np.dstack([*shifted, v + int(notes["value"])]).clip(0, 255).astype(np.uint8)
        assert_close(ours, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), 1)


@pytest.mark.parametrize("tiles", [[8, 8], [2, 5], [1, 1]])
def test_clahe_is_opencvs(replayed, tiles):
    for ours, source, notes in replayed("clahe", {"clip_limit": [0.5, 30], "tiles": tiles}):
        clahe = cv2.createCLAHE(notes["clip_limit"], tiles[::-1])
        if source.ndim == 2:
            assert_close(ours, clahe.apply(source))
        else:
            lab = cv2.cvtColor(source, cv2.COLOR_RGB2LAB)
            lab[..., 0] = clahe.apply(lab[..., 0])
            theirs = cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
            assert_close(ours, theirs, 2)
            assert (ours != theirs).sum() <= 0.08 * ours.size + 3


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_jpeg_compression_is_opencvs(replayed, order):
    for ours, source, notes in replayed("jpeg_compression", {"quality": [1, 100], "order": order}):
        step = -1 if order == "rgb" and source.ndim == 3 else 1
        quality = [cv2.IMWRITE_JPEG_QUALITY, notes["quality"]]
        _, file = cv2.imencode(".jpg", source[..., ::step], quality)
        assert_close(ours, cv2.imdecode(file, cv2.IMREAD_UNCHANGED)[..., ::step])


def test_a_crop_of_compressed_noise_has_the_bytes_of_the_whole(data):
    """Noise at full quality also outgrows the first guess at the file's size."""
    stages = [{"gaussian_noise": {"std": 1}}, {"jpeg_compression": {"quality": [80, 100]}}]
    content = row_recipe(*stages, {"random_crop": {"size": 1}})
    wholes = rows(row_recipe(*stages), data, ["images"], epochs=12)
    crops = rows(content, data, ["images"], epochs=12)
    lines = [
        line for n in range(12) for line in explain(content, data, "--epoch", n, "--count", 16)
    ]
    for whole, crop, line in zip(wholes, crops, lines, strict=True):
        top, left, _, _ = box_of(drawn(line, "random_crop"))
        assert_close(crop.images[0, 0], whole.images[top, left])


def test_blurs_and_sharpening_are_opencvs(replayed):
    for ours, source, notes in replayed("median_blur", {"kernel_size": [1, 15]}):
        assert_close(ours, cv2.medianBlur(source, notes["kernel_size"]))
    for ours, source, notes in replayed("box_blur", {"kernel_size": [1, 15]}):
        assert_close(ours, cv2.blur(source, (notes["kernel_size"],) * 2), 1)
    for ours, source, notes in replayed("sharpen_edges", {}):
        kernel = np.full((3, 3), -notes["amount"], np.float32)
        kernel[1, 1] = 1 + notes["amount"] * (7 + notes["lightness"])
        assert_close(ours, cv2.filter2D(source, -1, kernel), 1)


@pytest.mark.parametrize(
    ("angle", "direction", "line"),
    [
        (0, 0, [(2, 0), (2, 1), (2, 2), (2, 3), (2, 4)]),
        (90, 1, [(2, 2), (3, 2), (4, 2)]),
        (45, -1, [(1, 1), (2, 2)]),
    ],
)
def test_motion_blur_averages_a_line(replayed, angle, direction, line):
    kernel = np.zeros((5, 5), np.float32)
    kernel[tuple(zip(*line, strict=True))] = 1 / len(line)
    options = {"kernel_size": 5, "angle": angle, "direction": direction, "shift": False}
    for ours, source, _ in replayed("motion_blur", options):
        assert_close(ours, cv2.filter2D(source, -1, kernel))


@pytest.fixture(scope="module")
def grey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grey")
    for index in range(2):
        Image.new("L", (200, 200), 128).save(folder / f"{index}.png")
    return folder


def test_noise_is_normal_and_independent(grey):
    noise = epoch(recipe({"gaussian_noise": {"std": 0.1, "mean": 0.02}}), grey).astype(int) - 128
    normal = np.random.default_rng(0).normal(0.02 * 255, 0.1 * 255, noise.size)
    assert alike(noise.ravel(), np.trunc(normal).clip(-128, 127))
    for axis, step in [(0, 1), (1, 1), (2, 1), (2, 2), (3, 1), (3, 2), (3, 8)]:
        assert abs(np.corrcoef(noise.ravel(), np.roll(noise, step, axis).ravel())[0, 1]) < 0.01
    shared = epoch(recipe({"gaussian_noise": {"std": 0.1, "per_channel": False}}), grey)
    assert (shared == shared[:, :1]).all()
    assert 24 < shared.std() < 26


def test_random_fills_are_uniform(grey):
    whole = {"count": 1, "height": 1, "width": 1}
    pixels = epoch(recipe({"erase_holes": whole | {"random_fill": "pixels"}}), grey)
    assert alike(pixels.ravel(), np.arange(pixels.size) % 256)
    holes = epoch(recipe({"erase_holes": whole | {"random_fill": "holes"}}), grey)
    assert (holes == holes[..., :1, :1]).all()
    assert len(np.unique(holes)) > 3


def test_check_says_which_stages_have_no_cuda_kernel():
    on_cpu = [{"gaussian_noise": 0.1}, {"jpeg_compression": 50}, "clahe", "erase_holes"]
    on_cpu += ["motion_blur", "median_blur", "sharpen_edges"]
    stages = [*on_cpu, "quarter_turn", "hsv_shift", "rgb_shift", "gamma", "box_blur"]
    lines = run("check", "-", input=json.dumps(recipe(*stages, device="auto"))).stdout.splitlines()
    marked = [line.split()[0] for line in lines if "cpu   (no CUDA kernel" in line]
    assert marked == [stage if isinstance(stage, str) else next(iter(stage)) for stage in on_cpu]
    assert "CUDA" not in run("check", "-", input=json.dumps(recipe(*stages))).stdout


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"median_blur": {"kernel_size": [3, 6]}}, "both ends must be odd"),
        ({"median_blur": {"kernel_size": 17}}, "1 to 15"),
        ({"jpeg_compression": {"quality": [0.5, 0.9]}}, "1 to 100"),
        ({"jpeg_compression": {"quality": 50.5}}, "must be whole numbers"),
        ({"erase_holes": {"height": 8}}, "set 'unit: pixels'"),
        ({"erase_holes": {"unit": "pixels"}}, "must be whole numbers"),
        ({"erase_holes": {"fill": 3, "random_fill": "holes"}}, "not both"),
        ({"random_affine": {"translate_x": 16}}, "set 'unit: pixels'"),
        ({"random_affine": {"fill": 9, "padding_mode": "edge"}}, "needs padding_mode constant"),
    ],
)
def test_a_mistaken_option_is_refused(stage, message):
    done = run("check", "-", input=json.dumps(recipe(stage)))
    assert done.returncode != 0
    assert message in done.stderr
