"""Train with Accelerate. Run the same command after a crash, and it goes on mid-epoch.

    feedline demo --draw shapes
    accelerate launch --num_processes 2 train_accelerate.py shapes

Accelerate leaves a Loader untouched, so three things are ours to do: `to_device` moves the
batches, `pad` with `valid` keeps gathered results exact, and register_for_checkpointing saves the
loader's place. There is no need for skip_first_batches.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import nn

import feedline
from shapes import EVALUATE, TRAIN, make_model


def save(accelerator: Any, folder: Path, step: int) -> None:
    """The checkpoint gets its name once it is whole."""
    accelerator.save_state(folder / "draft")
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        (folder / "draft").rename(folder / f"step-{step:09}")
    accelerator.wait_for_everyone()


def resume(accelerator: Any, folder: Path) -> int:
    """Return the steps that are done."""
    if not (latest := max(folder.glob("step-*"), default=None)):
        return 0
    accelerator.load_state(latest)
    return int(latest.name.removeprefix("step-"))


@torch.no_grad()
def validate(accelerator: Any, model: nn.Module, loader: feedline.Loader) -> torch.Tensor:
    """Return whether each image was classified correctly."""
    results = []
    for images, labels, valid in loader:
        correct, valid = accelerator.gather((model(images).argmax(1) == labels, valid))
        results.append(correct[valid])
    return torch.cat(results)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()

    accelerator = Accelerator()
    torch.manual_seed(0)
    common = {"data": options.data, "framework": "torch", "to_device": accelerator.device}
    training = feedline.Loader(TRAIN, **common)
    fields = ("images", "labels", "valid")
    validation = feedline.Loader(EVALUATE, last_batch="pad", fields=fields, **common)
    model = make_model(len(training.classes))
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=0.003))
    accelerator.register_for_checkpointing(training)

    step = resume(accelerator, options.checkpoints)
    for epoch in range(training.epoch, options.epochs):
        for images, labels in training:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            sys.stdout.write(f"step {step} at {training.address}: loss {loss.item():.3f}\n")
            step += 1
            if step % 5 == 0:
                save(accelerator, options.checkpoints, step)
        correct = validate(accelerator, model, validation)
        accelerator.print(f"epoch {epoch}: {correct.sum()} of {len(correct)} are right\n", end="")
    accelerator.end_training()


if __name__ == "__main__":
    main()
