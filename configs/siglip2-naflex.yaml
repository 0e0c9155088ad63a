# SigLIP 2 NaFlex's image processor: every image once, in order, as 256 patches with a mask.
stages:
  - decode: {background: 255}
  - resize_to_patches: {max_patches: 256, patch_size: 16}
  - normalize: {mean: 0.5, std: 0.5}
  - batch: {size: 64, layout: nhwc}
  - patchify: {size: 16, pad_to: 256}
