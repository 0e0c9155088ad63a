# SSD300 training as torchvision's reference does it, with values from 0 to 1.
# Labels are the annotations' own category ids, because torchvision's models take 0 for the background.
source: {keep_class_ids: true, drop_empty: true}
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - photometric_distort
  - zoom_out: {fill: [123, 117, 104]}
  - iou_crop
  - flip
  - sanitize_boxes
  - resize: {size: [300, 300], antialias: false}      # the model would do this itself
  - normalize
  - batch: {size: 4}
