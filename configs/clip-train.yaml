# CLIP training as OpenCLIP does it: a slight random crop, and no flip.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - random_resized_crop: {size: 224, scale: [0.9, 1], mode: bicubic}
  - normalize: {mean: [0.48145466, 0.4578275, 0.40821073], std: [0.26862954, 0.26130258, 0.27577711]}
  - batch: {size: 64}
