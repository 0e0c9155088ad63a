"""Fine-tune ResNet-18 on a flat folder and a CSV, then classify the images of another folder.

    python fine_tune.py labels.csv train test --weights resnet18.pth

labels.csv has an id and a class name on each row, and train/ID.jpg is that row's image. A fifth
of each class is held out for validation. predictions.csv gets a row for each image of test/.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

import feedline


def labelled(preset: str, part: str, options: argparse.Namespace) -> feedline.Loader:
    overrides = {
        "source.root": options.images,
        "source.pattern": "{id}.jpg",
        "source.split": {"folds": 5, "fold": options.fold, "part": part},
    }
    return feedline.Loader(
        preset, data=options.labels, overrides=overrides, batch_size=16, framework="torch"
    )


def make_model(weights: Path | None, classes: int) -> Any:
    model = torchvision.models.resnet18()
    if weights:
        model.load_state_dict(torch.load(weights))
    model.fc = nn.Linear(model.fc.in_features, classes)
    return model


def train(model: nn.Module, loader: feedline.Loader, optimizer: torch.optim.Optimizer) -> None:
    model.train()
    for images, labels in loader:
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(images), labels))
        optimizer.step()


@torch.no_grad()
def count_correct(model: nn.Module, loader: feedline.Loader) -> int:
    model.eval()
    return sum(int((model(images).argmax(1) == labels).sum()) for images, labels in loader)


@torch.no_grad()
def predict(model: nn.Module, classes: list[str], folder: Path, output: Path) -> None:
    model.eval()
    fields = ("images", "indices", "valid")
    with (
        feedline.Loader("imagenet-eval", data=folder, fields=fields, framework="torch") as loader,
        output.open("w", newline="", errors="surrogateescape") as file,
    ):
        table = csv.writer(file)
        table.writerow(["file", "class"])
        for images, indices, valid in loader:
            for index, guess, sound in zip(indices, model(images).argmax(1), valid, strict=True):
                table.writerow([loader.paths[index], classes[guess] if sound else ""])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("labels", "images", "unlabelled"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--weights", type=Path, help="of torchvision's resnet18; else random")
    parser.add_argument("--output", type=Path, default=Path("predictions.csv"))
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()

    torch.manual_seed(0)
    with (
        labelled("imagenet-train", "train", options) as training,
        labelled("imagenet-eval", "validation", options) as validation,
    ):
        classes = training.classes
        model = make_model(options.weights, len(classes))
        optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
        for epoch in range(options.epochs):
            train(model, training, optimizer)
            correct = count_correct(model, validation)
            print(f"epoch {epoch}: {correct} of {validation.num_samples} held out are right")
    predict(model, classes, options.unlabelled, options.output)


if __name__ == "__main__":
    main()
