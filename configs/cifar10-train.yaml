# CIFAR-10 training: a shift of up to 4 pixels, and a flip.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - random_crop: {size: 32, padding: 4}
  - flip
  - normalize: {mean: [0.4914, 0.4822, 0.4465], std: [0.2023, 0.1994, 0.2010]}
  - batch: {size: 128}
