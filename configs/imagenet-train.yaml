# ImageNet training as torchvision's ResNet-50 V1 recipe does it.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - random_resized_crop: {size: 224}
  - flip
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 64}
