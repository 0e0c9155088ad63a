# ImageNet training as PaddleClas's ResNet-50 recipe does it.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  # Bilinear without antialiasing is OpenCV's INTER_LINEAR.
  - random_resized_crop: {size: 224, rule: limit_area, antialias: false}
  - flip
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 64}
