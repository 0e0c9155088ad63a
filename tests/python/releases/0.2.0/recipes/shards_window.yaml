source:
  path: "/proc/self/cwd/shards/{0..2}.tar"
  fields:
    caption: txt
    score: {from: json.score, type: float32, missing: 0}
    raw: {from: json, type: bytes}
sampler: {shuffle: true, window: 4, block: 2, streams: 2, group: 2}
stages: [decode, resize_to_height: {height: 16, max_width: 20}, batch: {size: 4, pad_to: [16, 24]}]
