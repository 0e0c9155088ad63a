sampler: {shuffle: true, balance: true}
stages:
  - decode
  - views:
      - {count: 2, stages: [random_resized_crop: 4]}
      - {stages: [resize: [2, 2]]}
  - flip
  - batch: 3
