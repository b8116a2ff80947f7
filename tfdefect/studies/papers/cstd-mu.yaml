title: "CSTD: the cost factor's μ"
notes:
  - The paper's figures are from 800 private photos, with transfer from VOC2012.
  - The factor divides by μ, so μ = 0 stands for both losses without it.
model: cstd
variants:
  - name: mu=0
    settings: {loss.class_cost: false, loss.confidence_cost: false}
    at: 0
sweep:
  setting: loss.mu
  values: [5, 10, 15, 20]
  paper: {5: {mAP50: 92.7}}
