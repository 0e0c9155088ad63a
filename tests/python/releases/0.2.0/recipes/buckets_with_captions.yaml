source:
  path: /proc/self/cwd/photos
  fields:
    caption: {from: txt, type: text, lines: true, drop: 0.3}
sampler: {shuffle: true, buckets: {area: [32, 32], step: 8, min_side: 16, max_side: 64}, group: 2}
stages: [decode, resize_to_bucket: {crop: random, mode: lanczos}, batch: 2]
