# ImageNet training with a random rotation and shear after the crop.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - random_resized_crop: {size: 224}
  - flip
  - grid_sample: {rotate: 15, shear: 10}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 64}
