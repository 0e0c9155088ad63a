"""Train with Lightning. Run the same command after a crash, and it goes on mid-epoch.

    feedline demo --draw shapes
    python train_lightning.py shapes --devices 2

Lightning sets the epoch and keeps the loader's state in its checkpoints by itself.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import feedline
from shapes import EVALUATE, TRAIN, make_model


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = make_model(classes)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.003)

    def training_step(self, batch: Any) -> torch.Tensor:
        images, labels = batch
        loss = nn.functional.cross_entropy(self.network(images), labels)
        address = self.trainer.train_dataloader.address  # for `feedline explain --at`
        sys.stdout.write(f"step {self.global_step} at {address}: loss {loss.item():.3f}\n")
        return loss

    def on_validation_epoch_start(self) -> None:
        self.counts = torch.zeros(2, dtype=torch.int64, device=self.device)

    def validation_step(self, batch: Any) -> None:
        images, labels, valid = batch
        correct = self.network(images).argmax(1) == labels
        self.counts += torch.stack([correct[valid].sum(), valid.sum()])

    def on_validation_epoch_end(self) -> None:
        correct, total = self.trainer.strategy.reduce(self.counts, reduce_op="sum")
        self.print(f"epoch {self.current_epoch}: {correct} of {total} are right\n", end="")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()

    lightning.seed_everything(0)
    training = feedline.Loader(TRAIN, data=options.data, framework="torch")
    fields = ("images", "labels", "valid")
    validation = feedline.Loader(EVALUATE, data=options.data, fields=fields, framework="torch")
    trainer = lightning.Trainer(
        devices=options.devices,
        max_epochs=options.epochs,
        callbacks=[ModelCheckpoint(options.checkpoints, save_last=True, every_n_train_steps=5)],
        logger=False,
        enable_progress_bar=False,
        num_sanity_val_steps=0,
    )
    last = options.checkpoints / "last.ckpt"
    model = Classifier(len(training.classes))
    trainer.fit(model, training, validation, ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    main()
