source: {path: /proc/self/cwd/photos.zip}
sampler: {shuffle: true}
stages: [decode, ten_crop: 8, batch: 4]
