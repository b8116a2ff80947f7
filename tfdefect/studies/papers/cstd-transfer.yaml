title: "CSTD: pre-training on VOC2012, then transfer"
notes:
  - The paper's figure is from 800 private photos.
  - Transfer keeps every weight but the class layers, and freezes the backbone.
model: cstd
pretraining: {train.epochs: 20, train.rate: 1.0e-3}
variants:
  - name: from ImageNet
  - name: from VOC2012
    transfer: true
    paper: {mAP50: 92.7}
