# SDXL training in kohya's aspect-ratio buckets of about a megapixel, with pixels from -1 to 1.
sampler:
  shuffle: true
  last_batch: drop
  buckets: {area: [1024, 1024], step: 64, min_side: 512, max_side: 2048}
  group: 16  # the batch size must divide it
stages:
  - decode
  - resize_to_bucket: {crop: random, mode: lanczos}
  - normalize: {mean: 0.5, std: 0.5}
  - batch: {size: 4}
