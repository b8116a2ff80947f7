preset: cstd-lite
model:
  pretrained: true
  weights_folder: null
  size:
  - 384
  - 640
  backbone: mobilenetv4
  long_side: 640
  neck_width: 32
  neck_depth: 2
  head: plain
  head_width: 48
  head_depth: 1
  anchors:
  - - 11.0
    - 8.7
  - - 18.5
    - 12.7
  - - 21.5
    - 22.6
  - - 37.6
    - 27.1
  - - 76.9
    - 21.2
  - - 64.6
    - 65.0
  - - 98.5
    - 260.6
  - - 347.3
    - 109.6
  - - 355.0
    - 282.4
loss:
  box_weight: 5.0
  class_weight: 1.0
  confidence_weight: 1.0
  gamma: 2.0
  mu: 5.0
  beta: 4.0
  class_cost: true
  confidence_cost: true
  confidence_target: iou
  iou_epochs: 0
  least_side: 16.0
train:
  epochs: 92
  batch_size: 4
  accumulate: 1
  optimizer: adamw
  rate: 0.002
  backbone_rate: 0.25
  final_rate: 0.01
  warmup_epochs: 3.0
  momentum: 0.9
  weight_decay: 0.05
  clip_norm: 10.0
  average: 0.995
  start_from: starter
  frozen_share: 0.0
  seed: 0
  validate_every: 46
augment:
  flip: 0.5
  flip_vertical: 0.5
  transpose: 0.25
  zoom: 0.35
  translate: 0.0
  brightness: 0.3
  contrast: 0.3
  saturation: 0.4
  mosaic: 0.7
  focus: 0.75
  settle: 0.15
tiles:
  train: false
  scale: 1.0
  whole_share: 0.25
  empty_share: 0.15
  closer_share: 0.6
data:
  format: null
  val_fraction: 0.2
  split_seed: 0
  group_by: null
  folds: 0
  fold: 0
detect:
  score_floor: 0.001
  nms_iou: 0.6
  vote: true
  flips: false
  views: auto
  max_detections: 300
  recall: null
  max_passed: 0.05
  unfamiliar_share: 0.025
  defect_classes:
  - broken
  - pollution-flashover
machine:
  precision: auto
  xla: null
  cache_megabytes: 2048
  checkpoint_minutes: 5.0
family: cstd
