"""Compare pretrained models through recipe_from and through their own Pillow preprocessing.

Needs timm and transformers, which download the models. Exits with 1 on any difference.
"""

import argparse
import sys
from pathlib import Path

import timm
import torch
import transformers
from torchvision.datasets.folder import pil_loader
from transformers.image_utils import load_image

import feedline
import no_index_cache  # noqa: F401

BATCH = 20
MODELS = (
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
)


def load_timm(name):
    """What recipe_from takes, the model's own function of a path, and the model."""
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    transform = timm.data.create_transform(**config)
    return config, lambda path: transform(pil_loader(path)), model


def load_transformers(name):
    """Likewise. A model gives its logits if it has a classifier, and otherwise its embedding."""
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    [architecture] = transformers.AutoConfig.from_pretrained(name).architectures
    model = getattr(transformers, architecture).from_pretrained(name).eval()
    output = "logits" if architecture.endswith("Classification") else "pooler_output"
    return (
        processor,
        lambda path: processor(load_image(path), return_tensors="pt")["pixel_values"][0],
        lambda images: model(pixel_values=images)[output],
    )


def compare(name, photos, limit):
    source, preprocess, model = (load_timm if name.startswith("timm/") else load_transformers)(name)
    same_inputs, differences = [], []
    options = {"batch_size": BATCH, "fields": ("images", "paths"), "framework": "torch"}
    with feedline.Loader(feedline.recipe_from(source), data=photos, **options) as loader:
        for ours, paths in loader:
            theirs = torch.stack([preprocess(path) for path in paths]).contiguous()
            same_inputs += (ours == theirs).flatten(1).all(1).tolist()
            if count := min(limit - len(differences), len(ours)):
                differences += (model(ours[:count]) - model(theirs[:count])).abs().amax(1).tolist()
    print(
        f"{name}: {sum(same_inputs)} of {len(same_inputs)} inputs are the same;"
        f" {differences.count(0)} of {len(differences)} outputs are the same,"
        f" and the largest difference is {max(differences, default=0):g}"
    )
    return all(same_inputs) and not any(differences)


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with images in class folders")
    parser.add_argument("--model", nargs="+", default=MODELS, help="names on the Hugging Face hub")
    parser.add_argument(
        "--through-model",
        type=int,
        default=sys.maxsize,
        metavar="N",
        help="run the models on only this many images; the inputs of all are compared",
    )
    options = parser.parse_args()
    results = [compare(name, options.photos, options.through_model) for name in options.model]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
