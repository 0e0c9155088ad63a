# CIFAR-10 evaluation: the images as they are, normalized as in cifar10-train.
stages:
  - decode
  - normalize: {mean: [0.4914, 0.4822, 0.4465], std: [0.2023, 0.1994, 0.2010]}
  - batch: {size: 128}
