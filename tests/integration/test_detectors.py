"""Each library's own models train on the batches of its style, and its evaluation agrees."""

import contextlib
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

import conftest
import feedline
from drawn_objects import steps
from painted_objects import assert_near, write_painted
from support import recipe

runtime_dir = conftest.runtime_dir  # the fixture of tests/python
pytestmark = pytest.mark.timeout(900)
SMALL_YOLO = {"resize_longer.size": 64, "mosaic.size": 128, "affine_warp.size": 64}


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the models are too small to share out
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("painted"), count=16)


def assert_learns(model, loader, loss_of, count=30, rate=1e-3):
    """The fixed batch is of an epoch that the model does not train on."""

    def fixed_loss():
        with torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(0)
            return float(loss_of(loader.batch(f"s0-e1000-p0-n{loader.batch_size}")))

    optimizer = torch.optim.AdamW(model.train().parameters(), lr=rate)
    before = fixed_loss()
    for _, batch in steps(loader, count):
        optimizer.zero_grad()
        loss_of(batch).backward()
        optimizer.step()
    after = fixed_loss()
    print(
        f"{type(model).__name__}: the loss on a fixed batch went from {before:.3f} to {after:.3f}"
    )
    assert after < 0.85 * before


def test_torchvisions_r_cnn_learns_boxes_masks_and_keypoints(painted):
    from torchvision.models import detection
    from torchvision.models.detection import keypoint_rcnn, mask_rcnn
    from torchvision.ops import MultiScaleRoIAlign

    nn = torch.nn
    backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU())
    backbone.out_channels = 8
    options = {"data": painted.path, "style": "torchvision", "batch_size": 4}
    overrides = {"source": {"keep_class_ids": False}, "sampler": {"shuffle": True}}
    with feedline.Loader("keypoints-train", overrides=overrides, **options) as loader:
        model = detection.MaskRCNN(
            backbone, min_size=96, max_size=160,
            rpn_anchor_generator=detection.rpn.AnchorGenerator(((32, 64),), ((1.0,),)),
            rpn_post_nms_top_n_train=30, box_batch_size_per_image=16,
            box_head=detection.faster_rcnn.TwoMLPHead(8 * 7 * 7, 32),
            box_predictor=detection.faster_rcnn.FastRCNNPredictor(32, len(loader.classes)),
            mask_head=mask_rcnn.MaskRCNNHeads(8, [8], 1),
            mask_predictor=mask_rcnn.MaskRCNNPredictor(8, 8, len(loader.classes)),
        )  # fmt: skip
        model.roi_heads.keypoint_roi_pool = MultiScaleRoIAlign(["0"], 4, 2)
        model.roi_heads.keypoint_head = keypoint_rcnn.KeypointRCNNHeads(8, [8])
        model.roi_heads.keypoint_predictor = keypoint_rcnn.KeypointRCNNPredictor(8, 3)
        assert {"loss_mask", "loss_keypoint"} < model(*next(iter(loader))).keys()
        assert_learns(model, loader, lambda batch: sum(model(*batch).values()), rate=5e-3)

    with feedline.Loader(
        "keypoints-train", overrides=overrides | {"flip.p": 0}, **options
    ) as loader:
        images, _ = batch = next(iter(loader))
        with torch.no_grad():
            results = feedline.coco_results(model.eval()(images), batch, loader.class_ids)
    assert {"bbox", "keypoints", "segmentation"} < results[0].keys()
    assert {each["category_id"] for each in json.loads(json.dumps(results))} <= {1, 2, 3}


def test_detr_learns(painted):
    from detect_huggingface import make_model

    overrides = {"scales.sizes": [64, 96], "scales.max_size": 128}
    options = {"data": painted.path, "style": "huggingface", "batch_size": 4}
    with feedline.Loader("detr-train", overrides=overrides, **options) as loader:
        model = make_model(None, loader.classes)
        assert_learns(model, loader, lambda batch: model(**batch).loss, count=150, rate=5e-4)


def test_the_batch_is_that_of_detrs_processor(painted):
    from transformers import DetrImageProcessorPil

    content = json.loads(painted.path.read_text())
    entries = content["images"][:4]
    images = [Image.open(painted.path.parent / each["file_name"]).copy() for each in entries]
    objects = [each | {"area": 1} for each in content["annotations"]]
    annotations = [
        {"image_id": id_, "annotations": [each for each in objects if each["image_id"] == id_]}
        for id_ in (each["id"] for each in entries)
    ]
    theirs = DetrImageProcessorPil()(images, annotations=annotations, return_tensors="pt")
    options = {"data": painted.path, "style": "huggingface", "batch_size": 4}
    with feedline.Loader("detr-eval", **options) as loader:
        ours = next(iter(loader))
    for key in ("pixel_values", "pixel_mask"):
        torch.testing.assert_close(ours[key], theirs[key])
    for own, label in zip(ours["labels"], theirs["labels"], strict=True):
        for key in ("class_labels", "boxes", "image_id", "size", "orig_size"):
            torch.testing.assert_close(own[key], label[key])


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("DetectionModel", "yolo11n.yaml"),
        ("SegmentationModel", "yolo26n-seg.yaml"),  # which also takes sem_masks
        ("PoseModel", "yolo11n-pose.yaml"),
    ],
)
def test_yolo_learns(painted, kind, config):
    from ultralytics.cfg import get_cfg
    from ultralytics.nn import tasks

    options = {"data": painted.path, "style": "ultralytics", "batch_size": 8}
    with feedline.Loader("yolo-train", overrides=SMALL_YOLO, **options) as loader:
        pose = {"data_kpt_shape": (3, 3)} if kind == "PoseModel" else {}
        model = getattr(tasks, kind)(config, nc=len(loader.classes), verbose=False, **pose)
        model.args = get_cfg()
        assert_learns(
            model, loader, lambda batch: model(batch | {"img": batch["img"] / 255})[0].sum(), 60
        )


def test_ultralytics_validator_and_pycocotools_find_a_batchs_own_boxes_right(painted):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
    from ultralytics.models.yolo.detect import DetectionValidator
    from ultralytics.utils.ops import scale_boxes

    validator = DetectionValidator(args={"plots": False})
    validator.device, validator.data, validator.training = torch.device("cpu"), {}, True
    content = recipe({"resize_longer": 150}, {"letterbox": 160}, batch={"size": 6})
    results, scaled = [], []
    with feedline.Loader(content, data=painted.path, style="ultralytics") as loader:
        model = torch.nn.Module()
        model.names = dict(enumerate(loader.classes))
        validator.init_metrics(model)
        for batch in map(validator.preprocess, loader):
            centers, halves = batch["bboxes"][:, :2] * 160, batch["bboxes"][:, 2:] * 80
            scores = torch.full_like(batch["cls"], 0.9)
            rows = torch.cat([centers - halves, centers + halves, scores, batch["cls"]], 1)
            found = [rows[batch["batch_idx"] == row] for row in range(len(batch["img"]))]
            results += feedline.coco_results(found, batch, loader.class_ids)
            guesses = [{"bboxes": x[:, :4], "conf": x[:, 4], "cls": x[:, 5]} for x in found]
            validator.update_metrics(guesses, batch)
            for own, *back in zip(found, batch["ori_shape"], batch["ratio_pad"], strict=True):
                scaled += scale_boxes((160, 160), own[:, :4].clone(), *back).tolist()
    assert validator.get_stats()["metrics/mAP50-95(B)"] > 0.99
    boxes = np.vstack([sample.boxes for sample in painted.samples])
    assert_near(np.sort(scaled, 0), np.sort(boxes, 0))  # the style puts large objects first

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(painted.path)
        for annotation in truth.anns.values():
            annotation["area"] = 1
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
