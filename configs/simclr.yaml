# SimCLR's two views of each image, with values from 0 to 1. images is a list of two tensors.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - views:
      - count: 2
        stages:
          - random_resized_crop: {size: 224, mode: bicubic}
          - flip
          - color_jitter: {brightness: 0.8, contrast: 0.8, saturation: 0.8, hue: 0.2, p: 0.8}
          - grayscale: {p: 0.2}
          - gaussian_blur: {kernel_size: 23, sigma: [0.1, 2], p: 0.5}
  - normalize
  - batch: {size: 64}
