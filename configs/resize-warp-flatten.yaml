# Resize, warp and flatten: each image becomes one row of 3 x 224 x 224 bytes.
sampler: {shuffle: true}
stages:
  - decode
  - random_resize: {range: [256, 320]}
  - random_crop: {size: 224}
  - grid_sample: {rotate: 15, shear: 10, padding_mode: reflection}
  - batch: {size: 64}
  - flatten: {start_axis: 1}
