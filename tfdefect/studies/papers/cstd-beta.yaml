title: "CSTD: the cost factor's β"
notes:
  - The paper's figures are from 800 private photos, with transfer from VOC2012.
model: cstd
sweep:
  setting: loss.beta
  values: [0, 2, 4, 6, 8, 10]
  paper: {4: {mAP50: 92.7}}
