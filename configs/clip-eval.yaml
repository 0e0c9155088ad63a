# CLIP evaluation as OpenCLIP does it: every image once, in order.
stages:
  - decode
  - resize: {size: 224, mode: bicubic}
  - center_crop: {size: 224}
  - normalize: {mean: [0.48145466, 0.4578275, 0.40821073], std: [0.26862954, 0.26130258, 0.27577711]}
  - batch: {size: 64}
