"""Random 256-pixel windows of one large scene, from Feedline and from rasterio with a DataLoader.

    PYTHONPATH=build/python python tests/bench/scenes.py [--compression deflate]

The scene is a tiled BigTIFF of 20,000 x 20,000 pixels with four bands of uint16, 3.2 GB decoded.
It has what GDAL gives a Cloud Optimized GeoTIFF by default, LZW in tiles of 512, and the horizontal
predictor. Its content is fractal terrain of 12 bits, which shrinks as little as real imagery does.
It is written once, to --folder, and is in the page cache for both loaders.

Each of rasterio's workers opens the file once, and keeps GDAL's default block cache, 5% of the
host's memory. The warm-up goes on until that cache is full. Both loaders give uint16 NCHW batches.

It exits with 1 unless Feedline is three times as fast, with its daemon under 500 MB.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import rasterio
import tifffile
import torch
from rasterio.windows import Window

import feedline
from measure import peak_rss_mb, process_tree, pss_mb, read_pages, time_rounds

BANDS, WINDOW, BATCH, EPOCH = 4, 256, 32, 1 << 24
TARGET_RATIO, TARGET_MB = 3, 500
TERRAIN_SIDE = 2048
ENCODERS = {
    "lzw": imagecodecs.lzw_encode,
    "deflate": imagecodecs.zlib_encode,
    "zstd": imagecodecs.zstd_encode,
    "none": bytes,
}

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


def make_terrain() -> np.ndarray:
    """Bands that resemble each other, with detail at every scale. It wraps around."""
    rng = np.random.default_rng(0)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TERRAIN_SIDE), np.fft.fftfreq(TERRAIN_SIDE)))
    frequency[0, 0] = np.inf

    def field() -> np.ndarray:
        noise = np.fft.rfft2(rng.standard_normal((TERRAIN_SIDE, TERRAIN_SIDE)))
        shaped = np.fft.irfft2(noise / frequency**1.3)
        return shaped / shaped.std()

    shared = field()
    bands = np.stack([shared + 0.3 * field() for _ in range(BANDS)], axis=-1)
    return (1500 + 300 * bands).clip(0, 4095).astype(np.uint16)


def write_scene(path: Path, side: int, tile: int, compression: str) -> None:
    """The terrain repeats, so few tiles are compressed. Each copy still has its own bytes."""
    terrain, period, count = make_terrain(), TERRAIN_SIDE // tile, -(-side // tile)
    is_compressed = compression != "none"
    coded = {}
    for row, column in np.ndindex(period, period):
        pixels = terrain[row * tile :, column * tile :][:tile, :tile].copy()
        stored = imagecodecs.delta_encode(pixels, axis=1) if is_compressed else pixels
        coded[row, column] = ENCODERS[compression](stored.tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    tifffile.imwrite(
        partial,
        (coded[row % period, column % period] for row, column in np.ndindex(count, count)),
        shape=(side, side, BANDS),
        dtype=np.uint16,
        tile=(tile, tile),
        compression=compression,
        predictor=is_compressed,
        photometric="minisblack",
        planarconfig="contig",
        bigtiff=True,
    )
    partial.rename(path)


def load_into_page_cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        os.fsync(file.fileno())
        block = bytearray(1 << 20)
        while file.readinto(block):
            pass


class RasterioWindows(torch.utils.data.Dataset):
    def __init__(self, path: Path) -> None:
        self.path, self.scene = path, None

    def __len__(self) -> int:
        return EPOCH

    def __getitem__(self, index: int) -> torch.Tensor:
        if self.scene is None:  # a handle must not cross a fork
            self.scene = rasterio.open(self.path)
        top, left = np.random.default_rng(index).integers(np.array(self.scene.shape) - WINDOW + 1)
        return torch.from_numpy(self.scene.read(window=Window(left, top, WINDOW, WINDOW)))


def take(batches: Iterator) -> int:
    batch = np.asarray(next(batches))
    assert batch.shape == (BATCH, BANDS, WINDOW, WINDOW)
    assert batch.dtype == np.uint16
    read_pages(batch)
    return BATCH


def time_when_warm(batches: Iterator, workers: int, tree: list, seconds: float) -> dict:
    """`tree` is this process and then the loader's, whose memory must first stop growing."""
    before, now = 0.0, pss_mb(tree[1:])
    while now > 1.02 * before:
        time_rounds(lambda: take(batches), workers, tree, 1, np.inf)
        before, now = now, pss_mb(tree[1:])
    return time_rounds(lambda: take(batches), workers, tree, seconds, np.inf)


def measure_rasterio(path: Path, workers: int, seconds: float) -> tuple[dict, float]:
    """Returns the figures, and the workers' memory in MB."""
    batches = iter(torch.utils.data.DataLoader(RasterioWindows(path), BATCH, num_workers=workers))
    take(batches)
    tree = process_tree()
    return time_when_warm(batches, workers, tree, seconds), pss_mb(tree[1:])


def compare_windows(path: Path, images: np.ndarray, matrices: np.ndarray) -> None:
    with rasterio.open(path) as scene:
        for image, matrix in zip(images[:4], matrices, strict=False):
            window = Window(-int(matrix[0, 2]), -int(matrix[1, 2]), WINDOW, WINDOW)
            np.testing.assert_array_equal(image, scene.read(window=window))


def measure_feedline(path: Path, workers: int, seconds: float, cache: str) -> tuple[dict, float]:
    """Returns the figures, and the daemon's peak resident memory in MB, its batches included."""
    recipe = {
        "sampler": {"epoch_size": EPOCH},
        "cache": {"pixels": cache},
        "on_bad_sample": "fail",
        "stages": [
            {"decode": {"dtype": "uint16", "channels": BANDS}},
            {"random_crop": WINDOW},
            {"batch": {"size": BATCH, "dtype": "uint16", "layout": "nchw"}},
        ],
    }
    fields = ("images", "matrices")
    with feedline.Loader(recipe, data=[path], threads=workers, fields=fields) as loader:
        rows = iter(loader)
        compare_windows(path, *map(np.asarray, next(rows)))
        batches = (images for images, _ in rows)
        daemon = psutil.Process(loader.stats()["pid"])
        figures = time_when_warm(batches, workers, [psutil.Process(), daemon], seconds)
        return figures, peak_rss_mb(daemon)


def main() -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--compression", choices=ENCODERS, default="lzw")
    parser.add_argument("--tile", type=int, choices=(128, 256, 512, 1024), default=512)
    parser.add_argument("--side", type=int, default=20000, help="of the scene (20000)")
    parser.add_argument("--workers", type=int, default=2, help="processes or threads (2)")
    parser.add_argument("--seconds", type=float, default=10, help="timed, for each loader (10)")
    parser.add_argument("--cache", default="0", help="Feedline's cache.pixels, such as 2G (0)")
    parser.add_argument("--folder", type=Path, default=cache / "feedline/bench-scenes")
    options = parser.parse_args()

    path = options.folder / f"{options.side}-{options.tile}-{options.compression}.tif"
    if not path.exists():
        write_scene(path, options.side, options.tile, options.compression)
    load_into_page_cache(path)
    print(f"{path}: {path.stat().st_size / 1e9:.2f} GB")
    theirs, their_mb = measure_rasterio(path, options.workers, options.seconds)
    ours, our_mb = measure_feedline(path, options.workers, options.seconds, options.cache)
    peer = f"rasterio {rasterio.__version__}, GDAL {rasterio.__gdal_version__}"
    for name, figures, memory in (peer, theirs, their_mb), ("Feedline", ours, our_mb):
        print(
            f"{name:30} {figures['images_per_s']:7.0f} windows/s "
            f"{figures['cpu_ms_per_image']:6.2f} ms of CPU each {memory:6.0f} MB"
        )
    ratio = ours["images_per_s"] / theirs["images_per_s"]
    cpu_ratio = theirs["cpu_ms_per_image"] / ours["cpu_ms_per_image"]
    print(f"ratio {ratio:.2f} (target {TARGET_RATIO} or more), and {cpu_ratio:.2f} by CPU time")
    print(f"the daemon's peak memory {our_mb:.0f} MB (target under {TARGET_MB})")
    return 0 if ratio >= TARGET_RATIO and our_mb < TARGET_MB else 1


if __name__ == "__main__":
    sys.exit(main())
