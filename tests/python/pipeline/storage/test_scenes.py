"""Of a large TIFF or .npy file only the ranges under a window are read, wherever it lies."""

import io
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import tifffile

import feedline
import servers
from fault_proxy import Reply, failing
from support import drawn, epoch, explain, run, save_recipe, wait_until, wait_until_idle

HEIGHT, WIDTH, TILE, CROP, ROWS = 1500, 2100, 128, 48, 8
BLOCK = 32 << 10  # the least that is fetched from a server


def noise(seed, *shape, high=256):
    return np.random.default_rng(seed).integers(0, high, (HEIGHT, WIDTH, *shape), np.uint8)


PIXELS, LABELS = noise(0, 3), noise(1, high=200)


def write_tiff(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, **{"tile": (TILE, TILE), **options})
    return path


def write_tar(path, scene):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for name, content in ("0.cls", b"0"), ("0.tif", scene.read_bytes()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))
    return path


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """One image of 9 MB in each form, with a list for each loose file, and its mask."""
    root = tmp_path_factory.mktemp("scenes")
    deflate = {"compression": "zlib", "compressionargs": {"level": 1}}
    tiled = write_tiff(root / "tiled/a/scene.tif", PIXELS, **deflate)
    write_tiff(root / "strips/a/scene.tif", PIXELS, tile=None, rowsperstrip=4, **deflate)
    write_tiff(root / "masks/a/scene.tif", LABELS)
    (root / "array/a").mkdir(parents=True)
    np.save(root / "array/a/scene.npy", PIXELS)
    for name, suffix in ("tiled", "tif"), ("strips", "tif"), ("array", "npy"):
        (root / f"{name}.csv").write_text(f"path,label\n{name}/a/scene.{suffix},0\n")
    write_tar(root / "scene.tar", tiled)
    for name, method in ("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(root / f"{name}.zip", "w", method, compresslevel=0) as archive:
            archive.write(tiled, "a/scene.tif")
    return root


@pytest.fixture
def server(scenes, tmp_path, proxy_to):
    """A proxy before nginx, which serves the test's folder. The scenes are in it as `scenes`."""
    if not servers.NGINX:
        pytest.skip("nginx is not installed; scripts/test installs it")
    (tmp_path / "scenes").symlink_to(scenes)
    nginx = servers.Nginx(tmp_path, tmp_path)
    yield proxy_to(nginx)
    nginx.close()


def windows(*stages, rows=ROWS, decode=None, **top):
    return {
        "on_bad_sample": "fail",
        "sampler": {"epoch_size": rows},
        **top,
        "stages": [
            {"decode": decode or {}},
            *(stages or [{"random_crop": CROP}]),
            {"batch": {"size": ROWS, "dtype": "uint8", "layout": "nhwc"}},
        ],
    }


def open_loader(content, data, *fields, **options):
    fields = ("matrices", "images", *fields)
    return feedline.Loader(content, data=data, fields=fields, threads=2, **options)


def corners(matrices):
    return [(-int(matrix[1, 2]), -int(matrix[0, 2])) for matrix in matrices]


def assert_windows(batch, *sources):
    for rows, source in zip(batch[1:], sources, strict=True):
        expected = [source[y : y + CROP, x : x + CROP] for y, x in corners(batch[0])]
        np.testing.assert_array_equal(rows, expected)


def read_batch(content, data, *fields):
    """The first batch, and the bytes that the daemon says it read for it."""
    with open_loader(content, data, *fields) as loader:
        batch = [np.array(field) for field in next(iter(loader))]
        stats = wait_until_idle(loader)["recipes"][0]
        return batch, stats["bytes_read"] / stats["images_computed"] * ROWS


def failure(content, data, error=feedline.Error):
    with pytest.raises(error) as caught:
        read_batch(content, data)
    return str(caught.value)


FORMS = ["tiled.csv", "strips.csv", "array.csv", "scene.tar", "stored.zip"]


@pytest.mark.parametrize("form", FORMS)
def test_a_window_has_the_scenes_pixels_and_limits_apply_to_it(scenes, form):
    content = windows(decode={"max_pixels": CROP * CROP}, source={"max_file_size": "512K"})
    batch, read = read_batch(content, scenes / form)
    assert_windows(batch, PIXELS)
    assert len(set(corners(batch[0]))) == ROWS
    assert ROWS * CROP * CROP * 3 < read < ROWS * (CROP + 12) * WIDTH * 3


def test_ranges_give_the_bytes_of_a_whole_read(scenes):
    """A deflated member can only be read whole."""
    stages = [{"random_resized_crop": {"size": 40, "scale": [0.001, 0.01]}}, "flip"]
    (ranged, few), (whole, many) = (
        read_batch(windows(*stages), scenes / name) for name in ("stored.zip", "deflated.zip")
    )
    np.testing.assert_array_equal(ranged[1], whole[1])
    assert 10 * few < ROWS * PIXELS.size < many


def test_masks_and_paired_fields_are_read_under_the_window_too(scenes):
    before = {"type": "image", "folder": scenes / "array", "suffix": ".npy"}
    source = {"masks": scenes / "masks", "mask_suffix": ".tif", "fields": {"before": before}}
    content = windows(source={**source, "max_file_size": "512K"})
    batch, _ = read_batch(content, scenes / "tiled", "masks", "before")
    assert_windows(batch, PIXELS, LABELS, PIXELS)


def test_partners_are_read_in_windows(scenes):
    content = windows({"mosaic": {"size": CROP}}, source={"max_file_size": "1M"})
    ranged, _ = read_batch(content, scenes / "stored.zip")
    del content["source"]
    np.testing.assert_array_equal(ranged[1], read_batch(content, scenes / "deflated.zip")[0][1])


def test_sizes_are_listed_and_batches_padded_from_the_header_alone(scenes):
    content = windows(source={"max_file_size": "512K"}, sampler={"aspect_groups": 2})
    content["stages"][-1]["batch"].update(size=1, pad_to="largest")
    for form in "tiled.csv", "stored.zip", "scene.tar":
        with open_loader(content, scenes / form, "source_sizes") as loader:
            *batch, sizes = next(iter(loader))
            assert_windows(batch, PIXELS)
            assert sizes.tolist() == [[HEIGHT, WIDTH]]
    sizes = {"buckets": [[64, 32], [32, 64]], "group": 1}
    content = windows(
        {"center_crop": 64}, "resize_to_bucket", source=content["source"], sampler=sizes
    )
    content["stages"][-1]["batch"]["size"] = 1
    with open_loader(content, scenes / "tiled.csv") as loader:
        assert next(iter(loader))[1].shape == (1, 32, 64, 3)


@pytest.mark.parametrize(("room", "entries"), [("512K", {0}), ("6M", {7, 8}), ("32M", {1})])
@pytest.mark.parametrize("orientation", [1, 6])
def test_the_pixel_cache_keeps_a_scene_whole_or_in_pieces(tmp_path, room, entries, orientation):
    """A piece is a row of tiles here, of 0.8 MB but for the last of the twelve."""
    write_tiff(tmp_path / "a/scene.tif", PIXELS, extratags=[(274, "H", 1, orientation)])
    with open_loader(windows(rows=8 * ROWS, cache={"pixels": room}), tmp_path) as loader:
        for batch in loader:
            assert_windows(batch, PIXELS if orientation == 1 else np.rot90(PIXELS, -1))
        stats = loader.stats()
    assert stats["pixel_cache_entries"] in entries
    assert (stats["recipes"][0]["pixel_cache_hits"] > 0) == (entries != {0})


def test_cached_pieces_change_no_verdict_and_outlast_no_version(scenes, tmp_path):
    path = shutil.copytree(scenes / "tiled", tmp_path / "data") / "a/scene.tif"
    os.truncate(path, path.stat().st_size // 4 - 100_000)
    content, fields = windows(rows=8 * ROWS, on_bad_sample="blank"), ("images", "valid")
    cached = {**content, "cache": {"pixels": "6M"}}
    for ours, plain in zip(
        *(epoch(c, path.parents[1], fields) for c in (cached, content)), strict=True
    ):
        np.testing.assert_array_equal(ours, plain)
    with open_loader(cached, path.parents[1], prefetch=1) as loader:
        for _ in loader:
            pass
        assert loader.stats()["pixel_cache_entries"] > 0
        write_tiff(tmp_path / "new.tif", ~PIXELS).rename(path)
        for _ in loader:  # some of its batches were made before
            pass
        for batch in loader:
            assert_windows(batch, ~PIXELS)


def test_a_damaged_scene_is_decoded_whole_only_once(scenes, tmp_path):
    path = shutil.copytree(scenes / "tiled", tmp_path / "data") / "a/scene.tif"
    with tifffile.TiffFile(path) as tiff:
        last_tile = tiff.pages[0].dataoffsets[-1]
    with path.open("r+b") as file:
        file.seek(last_tile)
        file.write(bytes(64))
    content = windows(rows=4 * ROWS, on_bad_sample="blank", cache={"pixels": "32M"})
    with open_loader(content, path.parents[1], prefetch=1) as loader:

        def bytes_read_after_an_epoch():
            list(loader)
            return loader.stats()["recipes"][0]["bytes_read"]

        first = bytes_read_after_an_epoch()
        assert bytes_read_after_an_epoch() - first < 2 * path.stat().st_size


def test_a_recipe_that_needs_too_much_is_told_so(scenes):
    def message(**limits):
        return failure(windows({"resize": [64, 64]}, **limits), scenes / "tiled")

    needs = "scene.tif: the recipe needs all of this image of "
    over = message(decode={"max_pixels": 10**6})
    assert needs in over
    assert "decode.max_pixels (1000000); crop it before any other stage" in over
    over = message(source={"max_file_size": "1M"})
    assert needs in over
    assert "source.max_file_size (1048576); crop it" in over
    over = failure(windows(source={"max_file_size": "1M"}), scenes / "deflated.zip")
    assert "the zip file has compressed it, so it cannot be read in windows" in over


def test_the_tools_walk_a_scene_in_pieces(scenes, tmp_path):
    turned = [(274, "H", 1, 7)]
    write_tiff(tmp_path / "images/a/scene.tif", PIXELS, extratags=turned)
    labels = np.zeros_like(LABELS)
    labels[-1, -1] = 77
    write_tiff(tmp_path / "masks/a/scene.tif", labels, extratags=turned)
    source = {"masks": tmp_path / "masks", "mask_suffix": ".tif", "max_file_size": "2M"}
    content = windows(decode={"max_pixels": 300_000}, source=source)
    arguments = [save_recipe(tmp_path / "recipe.json", content), "--data", tmp_path / "images"]
    assert [line["valid"] for line in explain(content, tmp_path / "images")] == [True] * ROWS
    assert run("preview", *arguments, "-o", tmp_path / "sheet.png").returncode == 0
    checked = run("check", *arguments, "--files")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert " 77 " in checked.stdout

    shutil.copy(scenes / "tiled/a/scene.tif", tmp_path / "images/a")
    shutil.copy(scenes / "masks/a/scene.tif", tmp_path / "masks/a")
    with tifffile.TiffFile(tmp_path / "images/a/scene.tif") as scene:
        last, offset = list(enumerate(scene.pages[0].dataoffsets))[-1]
    with (tmp_path / "images/a/scene.tif").open("r+b") as file:
        file.seek(offset + 100)
        file.write(bytes(100))
    checked = run("check", *arguments, "--files")
    assert checked.returncode != 0
    assert f"tile {last}" in checked.stdout + checked.stderr


# Over a network


def ranges_of(requests):
    asked = (request.headers["range"].removeprefix("bytes=").split("-") for request in requests)
    return [(int(first), int(last) + 1) for first, last in asked]


def scene_ranges(server):
    return ranges_of(request for request in server.requests if request.target.endswith(".tif"))


def blocks_of(ranges):
    return {block for start, end in ranges for block in range(start // BLOCK, -(-end // BLOCK))}


def test_only_the_tiles_under_the_windows_are_fetched_and_only_once(scenes, server):
    content, data = windows(), f"{server.url}/scenes/tiled.csv"
    with open_loader(content, data, prefetch=1) as loader:
        batch = [np.array(field) for field in next(iter(loader))]

        def work_so_far():
            """None while the daemon is busy. The request for the next batch may come late."""
            before, fetched, after = loader.stats(), scene_ranges(server), loader.stats()
            count = after["recipes"][0]["images_computed"]
            is_busy = before["queues"]["batches"] or after["queues"]["batches"]
            if not is_busy and before["recipes"][0]["images_computed"] == count:
                return count, fetched

        count, fetched = wait_until(work_so_far)
    assert_windows(batch, PIXELS)
    rows = (explain(content, scenes / "tiled.csv", "--epoch", e) for e in range(count // ROWS))
    crops = [drawn(line, "random_crop") for lines in rows for line in lines]
    with tifffile.TiffFile(scenes / "tiled/a/scene.tif") as scene:
        starts, sizes = scene.pages[0].dataoffsets, scene.pages[0].databytecounts
    tiles = {
        y // TILE * -(-WIDTH // TILE) + x // TILE
        for crop in crops
        for y in (crop["top"], crop["top"] + CROP - 1)
        for x in (crop["left"], crop["left"] + CROP - 1)
    }
    needed = blocks_of([(0, starts[0]), *((starts[i], starts[i] + sizes[i]) for i in tiles)])
    assert blocks_of(fetched) == needed
    assert sum(end - start for start, end in fetched) <= len(needed) * BLOCK < PIXELS.size * 2 / 3

    server.requests.clear()
    with open_loader(content, data, prefetch=1) as loader:
        assert_windows(next(iter(loader)), PIXELS)
    assert not blocks_of(scene_ranges(server)) & (needed - {0})  # which shows the version


@pytest.mark.parametrize("form", FORMS[1:])
def test_every_form_is_read_in_ranges_from_a_server(server, form):
    content = windows(rows=1, storage={"cache_size": 0})
    with open_loader(
        content, f"{server.url}/scenes/{form}", last_batch="partial", prefetch=1
    ) as loader:
        assert_windows(next(iter(loader)), PIXELS)
    assert server.body_bytes < PIXELS.size / 2


def test_windows_come_from_s3(scenes, s3, minio):
    minio.upload(scenes / "tiled", "scenes")
    content = windows(rows=1)
    with open_loader(content, "s3://scenes", last_batch="partial", prefetch=1) as loader:
        assert_windows(next(iter(loader)), PIXELS)
    assert s3.body_bytes < PIXELS.size / 8


def test_the_ranges_of_one_window_are_in_flight_together(server):
    """Every row has the same window, with a range for each of its four rows of tiles."""
    content = windows({"center_crop": 3 * TILE}, rows=1)
    with open_loader(content, f"{server.url}/scenes/tiled.csv", last_batch="partial") as loader:
        server.delay = 0.2
        next(iter(loader))
    assert server.most_in_flight == 4


def test_faults_that_pass_change_no_byte(server):
    fault = failing(0.3)
    server.rule = lambda request: None if (found := fault(request)) == "stall" else found
    assert_windows(read_batch(windows(), f"{server.url}/scenes/tiled.csv")[0], PIXELS)


def refuse_tiles(answer):
    return lambda request: answer if ranges_of([request])[0][0] > 0 else None


def test_a_refused_tile_fails_the_batch_and_is_no_bad_sample(server):
    server.rule = refuse_tiles(Reply(403))
    message = failure(windows(on_bad_sample="blank"), f"{server.url}/scenes/tiled.csv")
    assert "scene.tif" in message
    assert "403" in message


def test_closing_cancels_the_requests_for_a_window(server, serve, tmp_path):
    recipe = save_recipe(tmp_path / "recipe.json", windows())
    daemon = serve(f"r={recipe}", "--data", f"{server.url}/scenes/tiled.csv")
    server.rule = refuse_tiles("stall")
    with feedline.Loader("r", endpoint=daemon.endpoint, timeout=0.5) as loader:
        with pytest.raises(feedline.Error, match="no batch within"):
            next(iter(loader))
        assert server.in_flight > 0
    wait_until(lambda: server.in_flight == 0, seconds=3)


# Files that are cut or changed


def test_a_truncated_scene_is_a_bad_sample_where_tiles_are_missing(scenes, tmp_path):
    path = shutil.copytree(scenes / "tiled", tmp_path / "cut") / "a/scene.tif"
    os.truncate(path, path.stat().st_size // 2)
    content = windows(rows=32, on_bad_sample="blank")
    matrices, images, valid = epoch(content, tmp_path / "cut", ("matrices", "images", "valid"))
    assert 0 < valid.sum() < len(valid)
    assert_windows([matrices[valid], images[valid]], PIXELS)
    assert "the file is truncated" in failure(windows(), tmp_path / "cut")


def assert_old_pixels(batches):
    for batch in batches:
        assert_windows(batch, PIXELS)


def test_a_scene_that_changes_on_a_server_fails_the_run(scenes, server, tmp_path):
    shutil.copytree(scenes / "tiled", tmp_path / "tiled")
    shutil.copy(scenes / "tiled.csv", tmp_path)
    content = windows(rows=1000, on_bad_sample="blank", storage={"cache_size": 0})
    with open_loader(content, f"{server.url}/tiled.csv") as loader:
        batches = iter(loader)
        assert_windows(next(batches), PIXELS)
        write_tiff(tmp_path / "new.tif", ~PIXELS).rename(tmp_path / "tiled/a/scene.tif")
        with pytest.raises(feedline.Error, match=r"scene\.tif: the object (has )?changed"):
            assert_old_pixels(batches)


def test_a_shard_that_changes_fails_the_run(scenes, tmp_path):
    shard = shutil.copy(scenes / "scene.tar", tmp_path)
    other = write_tar(tmp_path / "other/scene.tar", scenes / "strips/a/scene.tif")
    with open_loader(windows(rows=1000, on_bad_sample="blank"), shard) as loader:
        batches = iter(loader)
        next(batches)
        other.rename(shard)
        with pytest.raises(feedline.Error, match="has changed since it was listed"):
            assert_old_pixels(batches)
