source: {path: "/proc/self/cwd/{0..1}.parquet"}
sampler: {shuffle: true}
stages:
  - decode
  - smart_resize: {factor: 8, min_pixels: 64, max_pixels: 1024}
  - normalize
  - batch: 4
  - patchify: {size: 4, merge: 2, frames: 2}
