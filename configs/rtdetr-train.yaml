# RT-DETR training: strong augmentation, values from 0 to 1, and a size drawn for each batch.
# RT-DETRv2 ends without most of it. For that, write p: {0: 0.5, 71: 0} and so on for the three stages
# that have a p, and sizes: {0: [480, ...], 71: 640}.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - photometric_distort: {p: 0.5}
  - zoom_out: {p: 0.5}
  - iou_crop: {p: 0.8}
  - sanitize_boxes
  - resize: {size: [640, 640]}
  - flip                        # the reference flips first, but after a resize it costs nothing
  - sanitize_boxes
  - random_resize:
      sizes: [480, 512, 544, 576, 608, 640, 640, 640, 672, 704, 736, 768, 800]
      square: true
      per: batch
      mode: nearest_exact
  - normalize
  - batch: {size: 4, box_format: cxcywh, coordinates: shares}
