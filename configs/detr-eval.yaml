# DETR evaluation, with the tensors that Hugging Face's DetrImageProcessorPil gives.
# Labels are the annotations' own category ids, and boxes are normalized by the padded size.
source: {keep_class_ids: true, subset: val}
stages:
  - decode
  - resize: {size: 800, max_size: 1333, rule: round_shorter_capped}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 2, pad_to: largest, box_format: cxcywh, coordinates: padded_shares}
