# YOLO training with Ultralytics' default augmentation at 640, as uint8.
# To end 100 epochs with 10 that have no mosaic, write mosaic: {size: 1280, p: {0: 1, 90: 0}}.
sampler: {shuffle: true}
stages:
  - decode
  - resize_longer: {size: 640}
  - mosaic: {size: 1280}
  - affine_warp: {size: 640, scale: [0.5, 1.5], translate: 0.1}
  - sanitize_boxes: {min_size: 2, max_ratio: 100, min_visible: 0.1}
  # - mixup: {p: 0.1}           # for larger models
  - hsv_jitter: {hue: 0.015, saturation: 0.7, value: 0.4}
  - flip
  - batch: {size: 16, box_format: cxcywh, coordinates: shares}
