title: "Improved SSD: fusion, CBAM and focal loss"
notes:
  - The paper's figures are from CPLID with 200 private photos, augmented before they were split.
model: ssd-baseline
protocol: area
variants:
  - name: baseline
    paper: {mAP50: 88.68, AP50 insulator: 91.12, AP50 defect: 86.24}
  - name: fusion
    settings: {model.fusion: true}
    paper: {mAP50: 92.15, AP50 insulator: 94.58, AP50 defect: 89.72}
  - name: CBAM
    settings: {model.cbam: [F3, F4]}
    paper: {mAP50: 91.46, AP50 insulator: 93.89, AP50 defect: 89.03}
  - name: focal
    settings: {loss.focal: true}
    paper: {mAP50: 90.58, AP50 insulator: 92.76, AP50 defect: 88.41}
  - name: fusion + CBAM
    settings: {model.fusion: true, model.cbam: [F3, F4]}
    paper: {mAP50: 96.42, AP50 insulator: 97.31, AP50 defect: 95.53}
  - name: fusion + focal
    settings: {model.fusion: true, loss.focal: true}
    paper: {mAP50: 95.91, AP50 insulator: 96.85, AP50 defect: 94.97}
  - name: CBAM + focal
    settings: {model.cbam: [F3, F4], loss.focal: true}
    paper: {mAP50: 94.70, AP50 insulator: 95.72, AP50 defect: 93.68}
  - name: fusion + CBAM + focal
    settings: {model.fusion: true, model.cbam: [F3, F4], loss.focal: true}
    paper: {mAP50: 98.65, AP50 insulator: 99.03, AP50 defect: 98.27}
