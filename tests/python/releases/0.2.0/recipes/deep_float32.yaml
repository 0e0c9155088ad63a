source: {path: /proc/self/cwd/arrays, format: tree}
sampler: {shuffle: true}
stages:
  - decode: {dtype: float32, channels: 2, range: [-1, 3]}
  - random_affine: {rotate: 30}
  - resize: [10, 12]
  - normalize: {mean: 0.5, std: 0.25}
  - batch: {size: 2, dtype: float32}
