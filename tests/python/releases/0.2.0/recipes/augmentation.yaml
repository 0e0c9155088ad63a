seed: 3
source: {path: /proc/self/cwd/photos, masks: /proc/self/cwd/masks}
mask_labels: {0: 0, 1: 1, 2: 1, 3: 255}
sampler: {shuffle: true, epoch_size: 30}
stages:
  - decode
  - resize: {size: [56, 60], fit: cover, mode: [lanczos, area, nearest_exact]}
  - pad: {multiple: 32, position: random, padding_mode: symmetric}
  - quarter_turn
  - transpose
  - random_affine: {scale: [0.8, 1.2], rotate: 20, shear_x: 10, translate_y: 0.1}
  - center_crop: {size: 41, rule: floor}
  - brightness_contrast
  - gamma
  - hsv_shift
  - rgb_shift
  - channel_shuffle
  - clahe: {tiles: 2}
  - box_blur: {kernel_size: 3}
  - motion_blur
  - median_blur: {kernel_size: 3}
  - sharpen_edges
  - jpeg_compression: {quality: [40, 90]}
  - gaussian_noise: {std: [0.01, 0.05]}
  - erase_holes: {random_fill: pixels, masks: true}
  - batch: 4
