source: {path: /proc/self/cwd/bands}
sampler: {shuffle: true}
stages:
  - decode: {dtype: uint16, channels: 5}
  - random_resized_crop: {size: 12, mode: bicubic}
  - batch: {size: 2, layout: nhwc}
