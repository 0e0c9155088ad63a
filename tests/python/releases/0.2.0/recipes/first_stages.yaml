# The stages of release 0.1.0, whose record has their draws but not their pixels.
source: {path: /proc/self/cwd/photos}
sampler: {shuffle: true, repeats: 2}
stages:
  - decode
  - random_resize: {sizes: [44, 52], mode: [bilinear, bicubic]}
  - random_crop: {size: 40, padding: 4}
  - grid_sample: {rotate: 15, perspective: 0.2}
  - color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.4, hue: 0.1}
  - one_of: [[invert, equalize], solarize: 150, [autocontrast, posterize: 4, grayscale]]
  - gaussian_blur: 3
  - sharpness: [0, 2]
  - rand_augment
  - trivial_augment
  - random_resized_crop: [16, 24]
  - normalize: {mean: 0.5, std: [0.2, 0.3, 0.4]}
  - erase: {p: 0.8, noise: true}
  - batch: {size: 4, dtype: float16}
  - mix: {mixup: 0.2, cutmix: 1, smoothing: 0.1}
  - flatten: {start_axis: 1}
