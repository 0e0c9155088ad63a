"""Train a small classifier in PaddlePaddle.

feedline demo --draw shapes
python train_paddle.py shapes
"""

import sys

import paddle
from paddle import nn

import feedline

SMALLER = {"random_resized_crop.size": 16, "random_resized_crop.scale": [0.8, 1]}


def main(data: str) -> None:
    paddle.seed(0)
    with feedline.Loader(
        "paddleclas-train", data=data, overrides=SMALLER, batch_size=16, framework="paddle"
    ) as loader:
        classes = len(loader.classes)
        model = nn.Sequential(nn.Flatten(), nn.Linear(768, 64), nn.ReLU(), nn.Linear(64, classes))
        optimizer = paddle.optimizer.Adam(0.003, parameters=model.parameters())
        for epoch in range(12):
            total = 0.0
            for images, labels in loader:
                loss = nn.functional.cross_entropy(model(images), labels)
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()
                total += loss.item()
            print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
