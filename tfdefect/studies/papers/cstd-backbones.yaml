title: "CSTD: backbones"
notes:
  - The paper's figures are from 800 private photos, with transfer from VOC2012.
  - Darknet53 starts from random weights, and the others from ImageNet's.
model: cstd
variants:
  - name: ResNet50
    settings: {model.backbone: resnet50}
  - name: VGG16
    settings: {model.backbone: vgg16}
  - name: Darknet53
    settings: {model.backbone: darknet53, model.pretrained: false}
  - name: Swin-T
    paper: {mAP50: 92.7}
