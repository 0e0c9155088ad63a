# ImageNet evaluation as PaddleClas does it, with its rounding and OpenCV's bilinear.
stages:
  - decode
  - resize: {size: 256, rule: round, antialias: false}
  - center_crop: {size: 224, rule: truncate}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 64}
