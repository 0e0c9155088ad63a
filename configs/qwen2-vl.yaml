# Qwen2-VL's image processor: every image once, in order, as concatenated patches.
stages:
  - decode: {background: 255}
  - smart_resize: {factor: 28, min_pixels: 3136, max_pixels: 1003520}
  - normalize: {mean: [0.48145466, 0.4578275, 0.40821073], std: [0.26862954, 0.26130258, 0.27577711]}
  - batch: {size: 8}
  - patchify: {size: 14, merge: 2, frames: 2}
