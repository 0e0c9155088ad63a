"""Train a small classifier in JAX.

feedline demo --draw shapes
python train_jax.py shapes
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

import feedline

# `drop` gives every batch one shape, so the step compiles once.
RECIPE = {
    "sampler": {"shuffle": True, "last_batch": "drop"},
    "stages": [
        "decode",
        {"random_resized_crop": {"size": 16, "scale": [0.8, 1]}},
        {"normalize": {"mean": 0.3, "std": 0.25}},
        {"batch": {"size": 16, "layout": "nhwc"}},
        {"flatten": {"start_axis": 1}},
    ],
}


def cross_entropy(weights: Any, images: Any, labels: Any) -> Any:
    logits = jax.nn.relu(images @ weights["hidden"]) @ weights["output"]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def step(weights: Any, images: Any, labels: Any) -> tuple[Any, Any]:
    loss, slopes = jax.value_and_grad(cross_entropy)(weights, images, labels)
    return jax.tree.map(lambda weight, slope: weight - 0.05 * slope, weights, slopes), loss


def main(data: str) -> None:
    compiled_step = jax.jit(step)
    with feedline.Loader(RECIPE, data=data, framework="jax") as loader:
        hidden = 0.03 * jax.random.normal(jax.random.key(0), (16 * 16 * 3, 64))
        weights = {"hidden": hidden, "output": jnp.zeros((64, len(loader.classes)))}
        for epoch in range(12):
            total = 0
            for images, labels in loader:
                weights, loss = compiled_step(weights, images, labels)
                total += loss
            print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
