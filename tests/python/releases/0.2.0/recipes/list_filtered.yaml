source:
  path: /proc/self/cwd/list.csv
  columns: [file, tags]
  tag_separator: space
  fields:
    patient: {type: int64}
  where: {site: [north, south]}
  split: {folds: 3, fold: 1, part: train, group: patient}
sampler: {shuffle: true}
stages: [decode, views: [{count: 2, stages: [random_resized_crop: 8]}], batch: 2]
