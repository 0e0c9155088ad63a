"""Train a small network with cifar10-train and with torchvision, and compare their test accuracy.

With --window, compare the window shuffle with the global one instead. The training set should then
be sorted by class, which is the hardest case.

Each seed gives both the same first weights; the order and the augmentation are each loader's own.
Exits with 1 if the means lie further apart than the wider range of the seeds.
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
from peers import cifar_transform

BATCH = 128

# For 4,000 images. Each of four ranks would hold 256 at a time, which fits a cache of a tenth.
WINDOW = {"sampler.window": 1024, "sampler.streams": 4, "sampler.block": 8}


def feedline_loaders(folder, seed, overrides=None):
    def loader(preset, part, **options):
        shard = folder / f"{part}.tar"
        data = shard if shard.exists() else folder / part
        return feedline.Loader(
            preset, data=data, batch_size=BATCH, seed=seed, framework="torch", **options
        )

    return loader("cifar10-train", "train", overrides=overrides), loader("cifar10-eval", "test")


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
    runs = []
    rivals = {"feedline": feedline_loaders, "torchvision": torchvision_loaders}
    if options.window:
        rivals = {"window": partial(feedline_loaders, overrides=WINDOW), "global": feedline_loaders}
    for name, loaders in rivals.items():
        runs.append([accuracy(loaders, options, seed) for seed in range(options.seeds)])
        each = " ".join(f"{percent:.1f}" for percent in runs[-1])
        print(f"{name:12} {each}  mean {mean(runs[-1]):.1f}%", flush=True)
    gap, spread = abs(mean(runs[0]) - mean(runs[1])), max(max(run) - min(run) for run in runs)
    print(f"the means are {gap:.1f} points apart; the seeds spread over {spread:.1f}")
    sys.exit(gap > spread)


if __name__ == "__main__":
    main()
