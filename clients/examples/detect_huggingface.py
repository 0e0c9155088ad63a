"""Train Hugging Face's DETR, on drawn shapes or on your own annotations.

    python detect_huggingface.py
    python detect_huggingface.py instances_train.json --model facebook/detr-resnet-50 --device cuda

Without --model, a very small DETR starts from scratch on small images.
"""

import argparse
from typing import Any

import torch
import transformers

import feedline
from drawn_objects import parse_options, steps


def make_model(name: str | None, classes: list[str]) -> Any:
    names = dict(enumerate(classes))
    if name:
        return transformers.AutoModelForObjectDetection.from_pretrained(
            name, id2label=names, ignore_mismatched_sizes=True
        )
    backbone = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[32, 64, 128], depths=[1, 1, 1], layer_type="basic"
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, id2label=names, num_queries=30, d_model=64,
        encoder_layers=1, decoder_layers=2, encoder_ffn_dim=128, decoder_ffn_dim=128,
    )  # fmt: skip
    return transformers.DetrForObjectDetection(config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a pretrained DETR, by its name on the hub or its folder")
    options = parse_options(parser)
    torch.manual_seed(0)
    small = {} if options.model else {"scales.sizes": [160, 192], "scales.max_size": 256}
    with feedline.Loader(
        "detr-train",
        data=options.data,
        overrides={"source.keep_class_ids": False, **small},
        style="huggingface",
        to_device=options.device,
    ) as loader:
        model = make_model(options.model, loader.classes).to(options.device).train()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5 if options.model else 5e-4)
        for step, batch in steps(loader, options.steps):
            loss = model(**batch).loss
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
