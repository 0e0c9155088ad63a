# Semantic segmentation evaluation as torchvision's reference does it: whole images, one by one.
# Set source.masks, and ask for the fields images and masks. keep_mask_size leaves masks as stored.
stages:
  - decode
  - resize: {size: 520}
  - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - batch: {size: 1}
