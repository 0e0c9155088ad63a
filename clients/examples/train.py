"""Train a small classifier, on one process or many, and survive being killed at any moment.

    feedline demo --draw shapes
    torchrun --nproc-per-node 2 train.py shapes --checkpoint run.pt

Run the same command after a crash: it continues from the checkpoint, mid-epoch if need be, and
ends with the weights of a run that was never interrupted.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import feedline
from shapes import EVALUATE, TRAIN, make_model


def is_leader() -> bool:
    return not dist.is_initialized() or dist.get_rank() == 0


def say(line: str) -> None:
    if is_leader():
        print(line, flush=True)


def save(parts: dict[str, Any], path: Path) -> None:
    """Replace the checkpoint in one step, so that a crash never leaves half of one."""
    draft = path.with_suffix(".draft")
    torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
    draft.replace(path)


def train(model: nn.Module, loader: feedline.Loader, options: argparse.Namespace) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}
    if options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint).items():
            parts[name].load_state_dict(state)
        say(f"resuming epoch {loader.epoch} at position {loader.state_dict()['position']}")
    network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for epoch in range(loader.epoch, options.epochs):
        losses = []
        for images, labels in loader:
            loss = nn.functional.cross_entropy(network(images), labels)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.item())
            if is_leader() and len(losses) % options.save_every == 0:
                save(parts, options.checkpoint)
        if is_leader():
            save(parts, options.checkpoint)
        if losses:  # none are left if the checkpoint was of the epoch's last step
            say(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")


@torch.no_grad()
def evaluate(model: nn.Module, data: Path) -> None:
    counts = torch.zeros(2, dtype=torch.int64)
    fields = ("images", "labels", "valid")
    with feedline.Loader(EVALUATE, data=data, fields=fields, framework="torch") as loader:
        for images, labels, valid in loader:
            correct = model(images).argmax(1) == labels
            counts += torch.stack([correct[valid].sum(), valid.sum()])
    if dist.is_initialized():
        dist.all_reduce(counts)
    say(f"accuracy {counts[0] / counts[1]:.3f} on {counts[1]} images")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--checkpoint", type=Path, default=Path("run.pt"))
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--save-every", type=int, default=5, metavar="STEPS")
    options = parser.parse_args()

    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    torch.manual_seed(0)
    with feedline.Loader(TRAIN, data=options.data, framework="torch") as loader:
        model = make_model(len(loader.classes))
        train(model, loader, options)
    evaluate(model, options.data)
    if dist.is_initialized():
        dist.barrier()  # or gloo may still be freeing a tensor as Python ends, which aborts
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
