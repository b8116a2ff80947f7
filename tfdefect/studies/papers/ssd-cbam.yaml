title: "Improved SSD: where CBAM sits"
notes:
  - The paper's figures are from CPLID with 200 private photos, and from its own hardware. Its GFLOPs are near half of
    ours, as they would be if it counts a multiply-add as one.
  - The paper calls the first row "Baseline SSD", but gives it 97.92 here and 88.68 elsewhere. We read it as the
    improved SSD without CBAM.
model: ssd
protocol: area
variants:
  - name: no CBAM
    settings: {model.cbam: []}
    paper: {mAP50: 97.92, GFLOPs: 32.4, ms: 18.6}
  - name: F1 + F2
    settings: {model.cbam: [F1, F2]}
    paper: {mAP50: 98.71, GFLOPs: 38.9, ms: 22.4}
  - name: F3 + F4
    paper: {mAP50: 98.65, GFLOPs: 34.1, ms: 19.2}
