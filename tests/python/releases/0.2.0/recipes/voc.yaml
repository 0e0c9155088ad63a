source: {path: /proc/self/cwd/voc, format: voc, one_based_corners: true}
sampler: {shuffle: true}
stages: [decode, photometric_distort, zoom_out, iou_crop, sanitize_boxes, letterbox: 40, batch: 4]
