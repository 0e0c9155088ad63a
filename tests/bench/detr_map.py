"""Compare a pretrained DETR's COCO mAP through `detr-eval` and through its own image processor.

Needs transformers, which downloads the model, and pycocotools. Both ways take the same images in
the same batches, since DETR's predictions depend a little on the padding. Exits with 1 if the
scores differ.
"""

import argparse
import contextlib
import io
import sys
from pathlib import Path

import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import DetrForObjectDetection, DetrImageProcessorPil

import feedline
import no_index_cache  # noqa: F401

SCORES = ("mAP", "AP50", "AP75", "small", "medium", "large")


def through_feedline(model, processor, options):
    results = []
    with feedline.Loader(
        "detr-eval", data=options.annotations, style="huggingface", batch_size=options.batch_size
    ) as loader:
        for batch in loader:
            outputs = model(
                batch["pixel_values"].to(model.device), batch["pixel_mask"].to(model.device)
            )
            sizes = [label["unpadded_size"].tolist() for label in batch["labels"]]
            predictions = processor.post_process_object_detection(outputs, 0, sizes)
            results += feedline.coco_results(predictions, batch, loader.class_ids)
    return results


def through_processor(model, processor, options, truth):
    """Uses nothing of Feedline's."""
    results, listed = [], truth.dataset["images"]
    for start in range(0, len(listed), options.batch_size):
        entries = listed[start : start + options.batch_size]
        images = [Image.open(options.images / each["file_name"]).convert("RGB") for each in entries]
        outputs = model(**processor(images, return_tensors="pt").to(model.device))
        sizes = [image.size[::-1] for image in images]
        predictions = processor.post_process_object_detection(outputs, 0, sizes)
        for entry, found in zip(entries, predictions, strict=True):
            columns = (found[name].tolist() for name in ("boxes", "scores", "labels"))
            for (x1, y1, x2, y2), score, label in zip(*columns, strict=True):
                ids = {"image_id": entry["id"], "category_id": label}
                results.append({**ids, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score})
    return results


def evaluate(truth, results):
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    scores = zip(SCORES, evaluation.stats, strict=False)
    return ", ".join(f"{name} {value:.4f}" for name, value in scores)


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", type=Path, help="such as annotations/instances_val2017.json")
    parser.add_argument("images", type=Path, help="such as val2017")
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    model = DetrForObjectDetection.from_pretrained(options.model).to(options.device).eval()
    processor = DetrImageProcessorPil.from_pretrained(options.model)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(options.annotations)
    ours = through_feedline(model, processor, options)
    print(f"{options.model} on {len(truth.imgs)} images, in batches of {options.batch_size}")
    print(f"detr-eval: {(our_scores := evaluate(truth, ours))}", flush=True)
    theirs = through_processor(model, processor, options, truth)
    print(f"processor: {(their_scores := evaluate(truth, theirs))}")
    for key in ("score", "bbox"):
        a, b = (torch.tensor([each[key] for each in results]) for results in (ours, theirs))
        print(f"largest difference in a {key}, of {len(a)}: {(a - b).abs().max():g}")
    sys.exit(our_scores != their_scores)


if __name__ == "__main__":
    main()
