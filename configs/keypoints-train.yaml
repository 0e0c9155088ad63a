# Keypoint R-CNN training as torchvision's reference does it, with values from 0 to 1. The model resizes.
# Labels are the annotations' own category ids, because torchvision's models take 0 for the background.
source: {keep_class_ids: true, drop_empty: true, min_keypoints: 10}
sampler: {shuffle: true, last_batch: drop, aspect_groups: 8}
stages:
  - decode
  - flip
  - sanitize_boxes
  - normalize
  - batch: {size: 2, pad_to: largest}
