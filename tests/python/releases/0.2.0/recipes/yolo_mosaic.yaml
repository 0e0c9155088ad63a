source: {path: /proc/self/cwd/yolo/data.yaml}
sampler: {shuffle: true}
stages:
  - decode
  - resize_longer: {size: 48}
  - mosaic: {size: 96}
  - affine_warp: {size: 48, scale: [0.5, 1.5], translate: 0.1, rotate: 10}
  - sanitize_boxes: {min_size: 2, min_visible: 0.1}
  - mixup: {p: 0.5}
  - hsv_jitter
  - batch: {size: 4, box_format: xywh, coordinates: shares}
