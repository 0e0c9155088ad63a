"""The training loop of train_clip.py and train_diffusion.py, which survives being killed."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import feedline
from train import is_leader, save


def parse_options(description: str | None, data: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help=data)
    parser.add_argument("--checkpoint", type=Path, default=Path("run.pt"))
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--save-every", type=int, default=5, metavar="STEPS")
    return parser.parse_args()


class Progress:
    """The count of steps, in a form that a checkpoint can hold."""

    step = 0

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step = state["step"]


def fit(model: nn.Module, loader: feedline.Loader, options: argparse.Namespace) -> None:
    """Train a model that takes the items of a batch and returns its loss."""
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    optimizer, progress = torch.optim.AdamW(model.parameters(), lr=0.003), Progress()
    # The loader's state is the same on every rank, so rank 0 saves it for all.
    parts: dict[str, Any] = {
        "model": model,
        "optimizer": optimizer,
        "loader": loader,
        "progress": progress,
    }
    if options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint).items():
            parts[name].load_state_dict(state)
    network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for _ in range(loader.epoch, options.epochs):
        for batch in loader:
            loss = network(*batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            # One write for each line keeps the ranks' lines apart.
            sys.stdout.write(f"step {progress.step} at {loader.address}: loss {loss.item():.4f}\n")
            progress.step += 1
            if is_leader() and progress.step % options.save_every == 0:
                save(parts, options.checkpoint)
    if is_leader():
        save(parts, options.checkpoint)
    if dist.is_initialized():
        dist.barrier()  # or gloo may still be freeing a tensor as Python ends, which aborts
        dist.destroy_process_group()
