# YOLO evaluation as Ultralytics does it with rect=False: a 640 x 640 letterbox, as uint8.
source: {subset: val}
stages:
  - decode
  - resize_longer: {size: 640}
  - letterbox: {size: 640, enlarge: false}
  - batch: {size: 16, box_format: cxcywh, coordinates: shares}
