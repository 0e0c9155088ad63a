"""Train a small ViT with Hugging Face's Trainer. After a crash, the same command goes on.

    feedline demo --draw shapes
    torchrun --nproc-per-node 2 train_huggingface.py shapes

The loaders take their batch sizes and their seed from the TrainingArguments.
"""

import argparse
from pathlib import Path
from typing import Any

import transformers

import feedline
from feedline.huggingface import Trainer
from shapes import EVALUATE, SIDE, TRAIN


def make_vit(classes: list[str]) -> Any:
    """With real photos, use AutoModelForImageClassification.from_pretrained instead."""
    config = transformers.ViTConfig(
        image_size=SIDE,
        patch_size=8,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        id2label=dict(enumerate(classes)),
    )
    return transformers.ViTForImageClassification(config)


def count_correct(result: Any) -> dict[str, int]:
    correct = result.predictions.argmax(1) == result.label_ids
    return {"correct": int(correct.sum()), "samples": len(correct)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()

    arguments = transformers.TrainingArguments(
        options.checkpoints,
        num_train_epochs=options.epochs,
        per_device_train_batch_size=8,
        learning_rate=0.002,
        eval_strategy="epoch",
        save_steps=20,
        save_total_limit=2,
    )
    training = feedline.Loader(TRAIN, data=options.data)
    trainer = Trainer(
        model_init=lambda: make_vit(training.classes),
        args=arguments,
        train_dataset=training,
        eval_dataset=feedline.Loader(EVALUATE, data=options.data),
        compute_metrics=count_correct,
    )
    trainer.train(resume_from_checkpoint=any(options.checkpoints.glob("*/trainer_state.json")))
    trainer.end()


if __name__ == "__main__":
    main()
