source: {path: /proc/self/cwd/table.arrow}
stages:
  - decode
  - resize_to_patches: {max_patches: 16, patch_size: 4}
  - normalize
  - batch: 4
  - patchify: {size: 4, pad_to: 16}
