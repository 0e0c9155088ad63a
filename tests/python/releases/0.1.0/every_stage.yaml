version: 1
seed: 7
on_bad_sample: fail
source:
  split: {folds: 4, fold: 1, part: train, seed: 2}
  limit: 12
sampler: {shuffle: true, repeats: 2, last_batch: pad}
cache: {pixels: 1M}
stages:
  - decode: {exif: false, background: 255}
  - resize: {size: {0: 40, 2: 48}, mode: [bilinear, bicubic]}
  - random_resize: {sizes: [44, 52], per: batch}
  - pad: {padding: [1, 2], padding_mode: reflect}
  - random_crop: {size: 40, padding: 4}
  - center_crop: 36
  - flip: {id: upside_down, axis: vertical, p: 1/3}
  - grid_sample: {rotate: 15, shear: 10, translate: 0.1, perspective: 0.2, lens: 0.1, elastic: 2}
  - color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.4, hue: 0.1}
  - one_of:
      - {weight: 2, stages: [invert, equalize]}
      - solarize: [100, 200]
      - [autocontrast, posterize: 4, grayscale]
  - gaussian_blur: 3
  - sharpness: [0, 2]
  - rand_augment: {rule: timm, magnitude_std: 0.5}
  - trivial_augment
  - random_resized_crop: {size: [16, 24], rule: paddleclas}
  - normalize: {mean: 0.5, std: [0.2, 0.3, 0.4]}
  - erase: {p: 0.8}
  - batch: {size: 4, layout: nhwc, dtype: float16}
  - mix: {mixup: 0.2, cutmix: 1, smoothing: 0.1}
  - flatten: {start_axis: 1}
