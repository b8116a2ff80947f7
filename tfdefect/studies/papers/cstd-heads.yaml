title: "CSTD: heads"
notes:
  - The paper's figures are from 800 private photos, with transfer from VOC2012.
  - The coupled head keeps the attention, so that each row differs from the last in one thing.
model: cstd
variants:
  - name: coupled
    settings: {model.head: coupled_attention}
    paper: {mAP50: 91.7}
  - name: decoupled
    settings: {model.head: plain}
    paper: {mAP50: 91.0}
  - name: decoupled with attention
    paper: {mAP50: 92.7}
