# DINO's two large and eight small views of each image. images is a list of ten tensors.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - views:
      - stages:
          - random_resized_crop: &large {size: 224, scale: [0.4, 1], mode: bicubic}
          - flip
          - color_jitter: &jitter {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1, p: 0.8}
          - grayscale: {p: 0.2}
          - gaussian_blur: {rule: pillow}
      - stages:
          - random_resized_crop: *large
          - flip
          - color_jitter: *jitter
          - grayscale: {p: 0.2}
          - gaussian_blur: {rule: pillow, p: 0.1}
          - solarize: {p: 0.2}
      - count: 8
        stages:
          - random_resized_crop: {size: 96, scale: [0.05, 0.4], mode: bicubic}
          - flip
          - color_jitter: *jitter
          - grayscale: {p: 0.2}
          - gaussian_blur: {rule: pillow, p: 0.5}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 64}
