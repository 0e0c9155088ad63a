"""Measures Feedline on a GPU, in three parts. All of them run unless some are named.

    kernels   each kernel beside a device copy and PyTorch, and the JPEG decoder beside nvJPEG
    loaders   images/s onto the GPU with device cpu, cuda and trainer, beside DataLoader, by cores
    training  a ResNet-50 step with a constant batch, with batches from the CPU and with packets

Without --data it draws JPEG files of an ImageNet photo's usual size and length. The exit status is
1 if a target is missed, or if a batch did not take the way that was to be measured. --rehearse runs
the same code briefly on the stand-in for CUDA, and prints no figure.
"""

import argparse
import contextlib
import io
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.nn import functional
from torchvision import transforms

ROOT = Path(__file__).resolve().parents[2]
GPU = torch.device("cuda", 0)
PHOTO, SQUARE = (375, 500), (224, 224)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WHOLE, DECODE = "resize, warp and pack", "decode JPEG"
DEVICES = ("cpu", "cuda", "trainer")

# For an H100.
WHOLE_TARGET_MS = 1.0
TRAINER_TARGET_IMAGES_PER_S = 50_000
STEP_TARGET = 1.03  # times the constant batch's


@dataclass
class Run:
    """What is measured, how long, and what has come of it."""

    build: Path
    data: Path
    rehearses: bool
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.batch_size = 2 if self.rehearses else 256
        self.side = 96 if self.rehearses else SQUARE[0]
        self.seconds = 0 if self.rehearses else 2
        self.rounds = 1 if self.rehearses else 20
        self.steps = 1 if self.rehearses else 30
        self.torch_device = torch.device("cpu") if self.rehearses else GPU

    def print_row(self, name: object, figures: Iterable[float], form: str) -> None:
        print_cells(name, ["-" if self.rehearses else format(each, form) for each in figures])

    def judge(self, target: str, is_met: bool) -> None:
        verdict = "not judged" if self.rehearses else "met" if is_met else "MISSED"
        print(f"{target}: {verdict}")
        self.failures += [target] * (verdict == "MISSED")


def print_cells(name: object, cells: Iterable[str]) -> None:
    print(f"{name!s:28}" + "".join(f"{cell:>12}" for cell in cells))


def draw_photo(rng: np.random.Generator) -> bytes:
    """Detail at every scale, so that it compresses as a photo does, to about 100 KB."""
    pixels = np.full((*PHOTO, 3), 128, np.float32)
    for shrink, reach, channels in (64, 70, 3), (12, 30, 3), (3, 22, 1), (1, 9, 1):
        shape = PHOTO[0] // shrink, PHOTO[1] // shrink, channels
        noise = Image.fromarray(rng.integers(0, 256, shape, np.uint8).squeeze())
        layer = np.atleast_3d(noise.resize(PHOTO[::-1], Image.BICUBIC))
        pixels += (layer / np.float32(128) - 1) * reach
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=94)
    return file.getvalue()


def draw_dataset(folder: Path, pictures: int, copies: int) -> Path:
    """Links to the pictures make an epoch long, so that its end weighs little."""
    rng = np.random.default_rng(0)
    for index in range(pictures):
        first = folder / f"class{index % 2}" / f"0-{index}.jpg"
        first.parent.mkdir(parents=True, exist_ok=True)
        first.write_bytes(draw_photo(rng))
        for copy in range(1, copies):
            os.link(first, first.with_name(f"{copy}-{index}.jpg"))
    return folder


def wait_for_gpu() -> None:
    torch.cuda.current_stream(GPU).synchronize()


# Kernels


def torch_peers(run: Run, files: list[Path]) -> dict[str, Callable[[], object]]:
    device, pictures = run.torch_device, run.batch_size
    photos = torch.rand(pictures, 3, *PHOTO, device=device)
    squares = torch.rand(pictures, 3, *SQUARE, device=device)
    turn = torch.tensor([[0.966, 0.259, 0], [-0.259, 0.966, 0]], device=device)
    grid = functional.affine_grid(turn.expand(pictures, 2, 3), squares.shape, align_corners=False)
    warp = partial(functional.grid_sample, grid=grid, align_corners=False)
    peers = {}
    for mode in "nearest", "bilinear", "bicubic":
        peers[f"resize {mode}"] = partial(functional.interpolate, photos, SQUARE, mode=mode)
        peers[f"resize {mode} antialias"] = partial(peers[f"resize {mode}"], antialias=True)
        peers[f"warp {mode}"] = partial(warp, squares, mode=mode)
    peers["flip"] = partial(squares.flip, -1)
    peers["mixup"] = lambda: squares.roll(1, 0).mul_(0.3).add_(squares, alpha=0.7)
    peers[WHOLE] = lambda: warp(peers["resize bilinear antialias"]()).sub_(0.5).div_(0.2)
    encoded = [torchvision.io.read_file(str(path)) for path in files]
    peers[DECODE] = partial(
        torchvision.io.decode_jpeg, encoded, torchvision.io.ImageReadMode.RGB, device=device
    )
    return peers


def peer_ms(work: Callable[[], object], rounds: int) -> float:
    """By the host's clock, as nvJPEG works there too. Repeating hides the cost of a launch."""
    work()
    wait_for_gpu()
    began = time.perf_counter()
    for _ in range(rounds):
        work()
    wait_for_gpu()
    return (time.perf_counter() - began) * 1000 / rounds


def report_kernels(run: Run) -> None:
    """Our pictures are bytes, except for `mix` and the operators. PyTorch's are always float32."""
    program = run.build / "tests/cuda" / ("stand_in_times" if run.rehearses else "gpu_times")
    paths = (path for path in run.data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    files = sorted(paths)[: run.batch_size]
    command = [program, str(run.batch_size), str(run.rounds), *files]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = {row["name"]: row for row in map(json.loads, lines.splitlines())}
    peers = torch_peers(run, files)
    print_cells(f"ms for {run.batch_size} pictures", ["Feedline", "copy", "PyTorch"])
    for name, row in rows.items():
        peer = peers.get(name.removeprefix("operator "))
        theirs = [peer_ms(peer, run.rounds)] if peer else []
        run.print_row(name, [row["ms"], row["copy_ms"], *theirs], ".3f")
    print("PyTorch decodes with nvJPEG. Its time includes the host's share, and ours does not.")
    run.judge(f"{WHOLE} within {WHOLE_TARGET_MS:g} ms", rows[WHOLE]["ms"] <= WHOLE_TARGET_MS)


# Loaders


def find_detours(device: str, stats: dict) -> Iterator[str]:
    """Feedline goes on when a GPU fails, which here would time the wrong thing."""
    (recipe,) = stats["recipes"]
    if recipe["gpu_unpinned_downloads"] > 0:
        yield "pinning the batches' memory failed"
    if recipe["gpu_fallback_batches"] > 0:
        yield "the CPU made batches in the GPU's place"
    if device == "trainer" and stats.get("trainer_gpu", {}).get("ordinary_batches") != 0:
        yield "ordinary batches came in place of packets"
    if device != "cpu" and stats["gpu_decoded_share"] == 0:
        yield "the GPU decoded nothing"


@contextlib.contextmanager
def feedline_batches(run: Run, device: str) -> Iterator[Iterator]:
    import feedline

    overrides = {"device": device, "random_resized_crop.size": run.side}
    options = {"batch_size": run.batch_size, "framework": "torch", "to_device": GPU}
    with feedline.Loader("imagenet-train", data=run.data, overrides=overrides, **options) as loader:
        yield itertools.chain.from_iterable(itertools.repeat(loader))
        run.failures += (f"device {device}: {why}" for why in find_detours(device, loader.stats()))


@contextlib.contextmanager
def dataloader_batches(run: Run, workers: int) -> Iterator[Iterator]:
    augment = [transforms.RandomResizedCrop(run.side), transforms.RandomHorizontalFlip()]
    finish = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    dataset = torchvision.datasets.ImageFolder(run.data, transforms.Compose(augment + finish))
    endless = torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=2**40)
    loader = torch.utils.data.DataLoader(
        dataset, run.batch_size, sampler=endless, num_workers=workers, pin_memory=not run.rehearses
    )
    batches = ([each.to(GPU, non_blocking=True) for each in batch] for batch in loader)
    with contextlib.closing(batches):
        yield batches


def images_per_second(batches: Iterator, burst: int, seconds: float) -> float:
    """Takes whole bursts, because DataLoader's workers all finish a batch at about one time."""
    began, images = time.perf_counter(), 0
    while not images or time.perf_counter() - began < seconds:
        images += sum(len(next(batches)[0]) for _ in range(burst))
    wait_for_gpu()
    return images / (time.perf_counter() - began)


@contextlib.contextmanager
def confined_to(cores: list[int]) -> Iterator[None]:
    """This process's threads, and so the daemons and workers that it starts."""

    def confine(allowed: Iterable[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), allowed)

    before = os.sched_getaffinity(0)
    confine(cores)
    try:
        yield
    finally:
        confine(before)


def report_loaders(run: Run) -> None:
    """The cores are the trainer's too. The warm-up makes the seek indexes of the drawn files."""
    cores = sorted(os.sched_getaffinity(0))
    counts = [count for count in (1, 2, 4, 8) if count < len(cores)] + [len(cores)]
    print_cells("images/s by cores", [*DEVICES, "DataLoader"])
    best = 0.0
    for count in counts[: 1 if run.rehearses else None]:
        loaders = [(feedline_batches(run, device), 1) for device in DEVICES]
        rates = []
        for loader, burst in [*loaders, (dataloader_batches(run, count), count)]:
            with confined_to(cores[:count]), loader as batches:
                images_per_second(batches, max(burst, 2), run.seconds / 2)
                rates.append(images_per_second(batches, burst, run.seconds))
        run.print_row(count, rates, ".0f")
        best = max(best, rates[DEVICES.index("trainer")])
    target = TRAINER_TARGET_IMAGES_PER_S
    run.judge(f"{target:,} images/s with device trainer", best >= target)


# Training


def resnet_step(run: Run) -> Callable[[torch.Tensor, torch.Tensor], None]:
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().to(run.torch_device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        with torch.autocast(run.torch_device.type, torch.bfloat16, enabled=not run.rehearses):
            logits = model(images.contiguous(memory_format=torch.channels_last))
            loss = functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def step_ms(step: Callable[..., None], batches: Iterator, steps: int) -> float:
    """The first steps are not timed, since they use what the loader made while it was idle."""
    for batch in itertools.islice(batches, steps // 3):
        step(*batch)
    wait_for_gpu()
    began = time.perf_counter()
    for batch in itertools.islice(batches, steps):
        step(*batch)
    wait_for_gpu()
    return (time.perf_counter() - began) * 1000 / steps


def report_training(run: Run) -> None:
    """The sources take turns, so that a GPU that warms up or slows down favours none."""
    step = resnet_step(run)
    with feedline_batches(run, "cpu") as on_cpu, feedline_batches(run, "trainer") as packets:
        constant = itertools.repeat(next(on_cpu))
        sources = {"constant batch": constant, "CPU batches": on_cpu, "packets": packets}
        turns = [
            [step_ms(step, batches, run.steps) for batches in sources.values()]
            for _ in range(1 if run.rehearses else 3)
        ]
    times = dict(zip(sources, zip(*turns, strict=True), strict=True))
    medians = {name: statistics.median(each) for name, each in times.items()}
    print_cells(f"ResNet-50 step of {run.batch_size}", ["median ms", "least", "most", "% more"])
    for name, median in medians.items():
        more = 100 * (median / medians["constant batch"] - 1)
        run.print_row(name, [median, min(times[name]), max(times[name]), more], ".2f")
    is_met = medians["packets"] <= STEP_TARGET * medians["constant batch"]
    run.judge(f"a step with packets within {STEP_TARGET - 1:.0%} of the constant batch's", is_met)


PARTS = {"kernels": report_kernels, "loaders": report_loaders, "training": report_training}


def stand_in(build: Path) -> contextlib.AbstractContextManager:
    sys.path.insert(0, str(ROOT / "tests/python"))
    import feedline
    from stand_in_gpu import torch_on_stand_in

    feedline._library.PROGRAM = build / "tests/cuda/feedline-stand-in"
    return torch_on_stand_in(build)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--data", type=Path, help="a folder with a subfolder of JPEGs per class")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; there are: {', '.join(PARTS)}")
    build = options.build.resolve()
    sys.path.insert(0, str(build / "python"))
    if not options.rehearse:
        if not torch.cuda.is_available():
            sys.exit("PyTorch sees no GPU, so there is nothing to measure.")
        print(f"{torch.cuda.get_device_name(GPU)}, PyTorch {torch.__version__}")

    with (
        tempfile.TemporaryDirectory() as folder,
        stand_in(build) if options.rehearse else contextlib.nullcontext(),
    ):
        os.environ["XDG_CACHE_HOME"] = folder  # the seek indexes of one loader serve the next
        size = (4, 2) if options.rehearse else (256, 200)
        data = options.data or draw_dataset(Path(folder, "data"), *size)
        run = Run(build, data, options.rehearse)
        for name in options.parts or PARTS:
            print()
            PARTS[name](run)
    for failure in dict.fromkeys(run.failures):
        print(f"FAILED: {failure}")
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
