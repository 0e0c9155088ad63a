# Semantic segmentation training as torchvision's reference does it.
# Set source.masks, and ask for the fields images and masks. Masks are padded with 255.
sampler: {shuffle: true, last_batch: drop}
stages:
  - decode
  - random_resize: {range: [260, 1040]}
  - flip
  - pad: {min_size: 480}
  - random_crop: {size: 480}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 8}
