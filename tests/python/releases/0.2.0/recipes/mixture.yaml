source:
  parts:
    - {path: /proc/self/cwd/photos, weight: 0.7}
    - {path: /proc/self/cwd/shards/1.tar, weight: 0.3}
sampler: {shuffle: true}
stages: [decode, center_crop: 8, batch: 4]
