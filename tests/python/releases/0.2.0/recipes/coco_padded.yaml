source: {path: /proc/self/cwd/coco.json, root: /proc/self/cwd/photos, keep_crowds: true, object_order: largest_first}
sampler: {shuffle: true, aspect_groups: 2, group: 4}
stages:
  - decode
  - flip
  - random_size_crop: {range: [48, 64]}
  - random_resize: {sizes: [32, 40], max_size: 48, rule: detr}
  - sanitize_boxes
  - normalize
  - batch: {size: 4, pad_to: largest, pad_multiple: 8, box_format: cxcywh, coordinates: padded_shares}
