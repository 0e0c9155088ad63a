# Large-scale jitter for Mask R-CNN as torchvision's reference does it, with values from 0 to 1.
# Labels are the annotations' own category ids, because torchvision's models take 0 for the background.
source: {keep_class_ids: true, drop_empty: true}
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - scale_jitter: {size: 1024, scale: [0.1, 2]}
  - fixed_size_crop: {size: 1024, fill: [123, 117, 104]}
  - flip
  - sanitize_boxes
  # - copy_paste                # the reference's --use-copypaste
  - normalize
  - batch: {size: 2}
