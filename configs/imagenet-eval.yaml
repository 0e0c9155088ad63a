# ImageNet evaluation as torchvision does it: every image once, in order.
stages:
  - decode
  - resize: {size: 256}
  - center_crop: {size: 224}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 64}
