title: "Improved SSD against its baseline: accuracy and loss curves"
notes:
  - The paper's figures are from CPLID with 200 private photos. On the CPLID photos alone, it gives the improved SSD
    98.25.
  - The paper does not state its anchors, so its one baseline stands beside both of ours.
model: ssd-baseline
protocol: area
variants:
  - name: baseline, VOC anchors
    settings: {model.anchor_sizes: [30, 60, 111, 162, 213, 264, 315]}
    paper: &baseline {mAP50: 88.68, AP50 insulator: 91.12, AP50 defect: 86.24}
  - name: baseline
    paper: *baseline
  - name: improved
    model: ssd
    paper: {mAP50: 98.65, AP50 insulator: 99.03, AP50 defect: 98.27}
published:
  YOLOv8: {mAP50: 92.97}
  YOLOv10: {mAP50: 84.61}
  EfficientDet: {mAP50: 87.88}
