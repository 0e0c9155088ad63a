# DETR training as its authors do it, with boxes normalized by each image's unpadded size.
# Labels are the annotations' own category ids. For labels from 0, set source.keep_class_ids to false.
source: {keep_class_ids: true}
sampler: {shuffle: true, last_batch: drop}     # aspect_groups: 2 would save padding
stages:
  - decode
  - flip
  - one_of:
      - []
      - - random_resize: {sizes: [400, 500, 600], rule: round_shorter}
        - random_size_crop: [384, 600]
  - random_resize:
      id: scales
      sizes: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
      max_size: 1333
      rule: round_shorter
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 2, pad_to: largest, box_format: cxcywh, coordinates: shares}
