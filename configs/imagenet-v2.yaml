# ImageNet training as torchvision's ResNet-50 V2 recipe does it. Labels are soft.
# Each sample appears four times, in consecutive batches. Keep repeat_gap equal to the batch size.
sampler: {shuffle: true, last_batch: drop, repeats: 4, repeat_gap: 64}
stages:
  - decode
  - random_resized_crop: {size: 176}
  - flip
  - trivial_augment: {mode: bilinear}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - erase: {p: 0.1}
  - batch: {size: 64}
  - mix: {mixup: 0.2, cutmix: 1}  # the reference smooths labels in its loss, by 0.1
