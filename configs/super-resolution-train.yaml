# Super-resolution training on aligned patches, as EDSR's: 48 pixels, flips and quarter turns, values of 0 to 1.
# The source is the small images. Declare the large ones, as in source.fields.target={type: image, folder: HR}.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - random_crop: {size: 48}
  - flip: {id: horizontal_flip}
  - flip: {id: vertical_flip, axis: vertical}
  - grid_sample: {id: turn, rotate: [90, 90], mode: nearest, p: 0.5}
  - normalize
  - batch: {size: 16}
