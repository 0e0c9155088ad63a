"""Train with Ray Train, on batches that the cluster's CPU nodes make.

    feedline demo --draw /data/shapes
    python ray_train.py /data/shapes --workers 2 --gpu

The folder must be at that path on each CPU node. The trainers' nodes do not need it.
"""

import argparse
from typing import Any

import ray.train
import ray.train.torch
import torch
from torch import nn

import feedline.ray

RECIPE = {
    "sampler": {"shuffle": True, "last_batch": "drop"},
    "stages": [
        "decode",
        {"random_resized_crop": {"size": 32, "scale": [0.6, 1]}},
        "flip",
        {"batch": {"size": 8}},  # uint8, a quarter of float32 on the network
    ],
}


def make_model(loader: feedline.Loader) -> nn.Module:
    # Here, since Ray cannot pickle a function that names both `torch` and `.classes`.
    classes = len(loader.classes)
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32)]:
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def train(config: dict[str, Any]) -> None:
    """Runs on each worker. The loader takes its rank from the process group that Ray made."""
    torch.manual_seed(0)
    device = ray.train.torch.get_device()
    with config["batches"].loader(framework="torch", to_device=device) as loader:
        model = ray.train.torch.prepare_model(make_model(loader))
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
        for epoch in range(config["epochs"]):
            total = 0.0
            for images, labels in loader:
                loss = nn.functional.cross_entropy(model(images / 255 - 0.5), labels)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                total += loss.item()
            if ray.train.get_context().get_world_rank() == 0:
                print(f"epoch {epoch}: loss {total / len(loader):.3f} in {len(loader)} steps")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help="a folder with a subfolder for each class")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU")
    parser.add_argument("--cpus", type=int, help="of each CPU node, for Feedline; by default all")
    options = parser.parse_args()

    with feedline.ray.serve(RECIPE, data=options.data, num_cpus=options.cpus) as service:
        ray.train.torch.TorchTrainer(
            train,
            train_loop_config={"batches": service.handle, "epochs": options.epochs},
            scaling_config=ray.train.ScalingConfig(
                num_workers=options.workers, use_gpu=options.gpu
            ),
        ).fit()


if __name__ == "__main__":
    main()
