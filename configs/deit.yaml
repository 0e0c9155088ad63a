# ImageNet training as DeiT does it with timm. Labels are soft, and already smoothed.
# Each sample appears three times, in consecutive batches. Keep repeat_gap equal to the batch size.
sampler: {shuffle: true, last_batch: drop, repeats: 3, repeat_gap: 64}
stages:
  - decode
  - random_resized_crop: {size: 224, mode: bicubic}
  - flip
  - rand_augment:  # rand-m9-mstd0.5-inc1, under which timm turns color jitter off
      rule: timm_increasing
      magnitude: 9
      magnitude_std: 0.5
      mode: bicubic
      fill: [124, 116, 104]
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - erase: {p: 0.25, scale: [0.02, 1/3], ratio: [0.3, 10/3], noise: true}
  - batch: {size: 64}
  - mix: {mixup: 0.8, cutmix: 1, smoothing: 0.1, partner: reverse}
