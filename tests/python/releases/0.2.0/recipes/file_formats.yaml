source: {path: /proc/self/cwd/formats}
stages: [decode, five_crop: 8, batch: 2]
