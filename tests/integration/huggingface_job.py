"""A Trainer that logs what its model sees, for test_huggingface.py to import or to launch."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import torch
import transformers

import feedline
from feedline.huggingface import Trainer
from shapes import EVALUATE, TRAIN
from train_huggingface import make_vit

FIELDS = {"pixel_values": "images", "labels": "labels", "indices": "indices"}


class WatchedForImageClassification(transformers.ViTForImageClassification):
    """`seen` has the indices and a digest of each training batch. `on_batch` is called with it."""

    def forward(self, pixel_values, labels=None, indices=None, **options):
        if self.training:
            digest = hashlib.sha256(pixel_values.numpy().tobytes()).hexdigest()
            self.seen.append([indices.tolist(), digest])
            self.on_batch(self.seen)
        return super().forward(pixel_values, labels=labels, **options)


def make_trainer(data, folder, loader=None, trainer=None, **arguments):
    defaults = {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 5, "save_steps": 1}
    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, disable_tqdm=True, learning_rate=0.002, **defaults | arguments
    )
    options = {"fields": FIELDS, "last_batch": "partial"} | (loader or {})
    training = feedline.Loader(TRAIN, data=data, **options)
    torch.manual_seed(0)
    config = make_vit(training.classes).config
    config.hidden_dropout_prob = 0.1  # so that the weights depend on the restored generators too
    model = WatchedForImageClassification(config)
    model.seen, model.on_batch = [], lambda seen: None
    return Trainer(model, arguments, train_dataset=training, **trainer or {})


def main(data, folder, name, fatal_batch):
    """Each rank writes NAME-RANK.json. At the fatal batch the processes are killed."""
    trainer = make_trainer(
        data, folder, num_train_epochs=3, gradient_accumulation_steps=2, save_steps=2
    )
    report = Path(folder).with_name(f"{name}-{trainer.args.process_index}.json")

    def on_batch(seen):
        if len(seen) == int(fatal_batch):
            report.write_text(json.dumps({"seen": seen}))
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)

    trainer.model.on_batch = on_batch
    trainer.train(resume_from_checkpoint=any(Path(folder).glob("checkpoint-*")))
    result = trainer.predict(feedline.Loader(EVALUATE, data=data))
    results = {"logits": result.predictions.tolist(), "labels": result.label_ids.tolist()}
    results |= {"loss": result.metrics["test_loss"], "seen": trainer.model.seen}
    report.write_text(json.dumps(results))
    trainer.end()


if __name__ == "__main__":
    main(*sys.argv[1:])
