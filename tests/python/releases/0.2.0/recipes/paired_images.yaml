source:
  path: /proc/self/cwd/photos
  fields:
    target: {type: image, folder: /proc/self/cwd/large}
    depth: {type: image, folder: /proc/self/cwd/depth, channels: 1, dtype: uint16, nearest: true}
    regions: {type: mask, folder: /proc/self/cwd/masks}
sampler: {shuffle: true, per_class: 2, group: 4}
stages: [decode, random_crop: 24, flip, normalize, batch: 4]
