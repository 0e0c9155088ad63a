source: {path: /proc/self/cwd/coco.json, root: /proc/self/cwd/photos, keep_class_ids: true}
objects: {boxes_from: polygons}
sampler: {shuffle: true}
stages:
  - decode
  - scale_jitter: {size: 48, scale: [0.5, 1.5]}
  - fixed_size_crop: 48
  - copy_paste
  - sanitize_boxes
  - batch: 4
