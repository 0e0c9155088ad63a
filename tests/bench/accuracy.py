"""Train a small network with cifar10-train and with torchvision, and compare their test accuracy.

With --window, compare the window shuffle with the global one instead. Class folders are listed by
class, which is the hardest case. The window holds a fifth of the training set, which is half of
what four hosts hold if each caches a tenth. A third run, with half that window and a quarter of
its blocks, shows what poorer mixing costs, and does not count for the exit status.

Each seed gives both the same first weights; the order and the augmentation are each loader's own.
Exits with 1 if the two means lie further apart than the wider range of the seeds.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import mean

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import feedline
import no_index_cache  # noqa: F401
from peers import cifar_transform

BATCH = 128


def feedline_loader(preset, folder, part, **options):
    shard = folder / f"{part}.tar"
    data = shard if shard.exists() else folder / part
    return feedline.Loader(
        preset, data=data, batch_size=BATCH, threads=1, framework="torch", **options
    )


def feedline_loaders(folder, seed, overrides=None):
    train = feedline_loader("cifar10-train", folder, "train", seed=seed, overrides=overrides)
    return train, feedline_loader("cifar10-eval", folder, "test")


def window_loaders(folder, share, blocks):
    """The window has that share of the samples, in so many blocks. A batch is four runs of 32, one
    from each stream, as a step of four ranks would be."""
    with feedline_loader("cifar10-train", folder, "train") as loader:
        window = round(share * loader.num_samples)
    options = {"window": window, "block": window // blocks, "streams": 4}
    overrides = {f"sampler.{name}": value for name, value in options.items()}
    return partial(feedline_loaders, overrides=overrides)


def torchvision_loaders(folder, _seed):
    train = ImageFolder(folder / "train", cifar_transform())
    test = ImageFolder(folder / "test", cifar_transform(train=False))
    return DataLoader(train, BATCH, shuffle=True, drop_last=True), DataLoader(test, BATCH)


def network():
    layers = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, 10))
    return model.to(memory_format=torch.channels_last)


def trained(loader, epochs):
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def accuracy(open_loaders, options, seed):
    torch.manual_seed(seed)
    train, test = open_loaders(options.folder, seed)
    model = trained(train, options.epochs)
    with torch.inference_mode():
        right = torch.cat([model(images).argmax(1) == labels for images, labels in test])
    return 100 * right.float().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        help="holds train/ and test/, each of class folders; with --window, tar files of them do",
    )
    parser.add_argument("--window", action="store_true")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    rivals = {"feedline": feedline_loaders, "torchvision": torchvision_loaders}
    if options.window:
        rivals = {
            "global": feedline_loaders,
            "window": window_loaders(options.folder, share=0.2, blocks=200),
            "small window": window_loaders(options.folder, share=0.1, blocks=50),
        }
    print("seed", *(f"{name:>12}" for name in rivals))
    rows = []
    for seed in range(options.seeds):
        rows.append([accuracy(loaders, options, seed) for loaders in rivals.values()])
        print(f"{seed:4}", *(f"{percent:11.1f}%" for percent in rows[-1]), flush=True)
    runs = list(zip(*rows, strict=True))
    print("mean", *(f"{mean(run):11.1f}%" for run in runs))
    gap, spread = abs(mean(runs[0]) - mean(runs[1])), max(max(run) - min(run) for run in runs[:2])
    print(f"the first two means are {gap:.1f} points apart; the seeds spread over {spread:.1f}")
    sys.exit(gap > spread)


if __name__ == "__main__":
    main()
