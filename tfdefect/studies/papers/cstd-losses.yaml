title: "CSTD: cost-sensitive losses"
notes:
  - The paper's figures are from 800 private photos, with transfer from VOC2012.
model: cstd
variants:
  - name: plain focal
    settings: {loss.class_cost: false}
    paper: {mAP50: 90.6}
  - name: plain BCE
    settings: {loss.confidence_cost: false}
    paper: {mAP50: 91.7}
  - name: both cost-sensitive
    paper: {mAP50: 92.7}
