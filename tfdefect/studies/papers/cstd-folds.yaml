title: "CSTD: five-fold cross-validation"
notes:
  - The paper's figures are from 800 private photos, with transfer from VOC2012. Its frame rate is from PyTorch on an
    RTX 3060 Ti.
model: cstd
folds: 5
variants:
  - name: CSTD
    paper: {mAP50: 92.7, FPS: 30}
published:
  YOLOv8: {mAP50: 92.0}
