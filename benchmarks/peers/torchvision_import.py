"""Import this before torchvision, whose compiled operators do not load beside a CPU-only build of PyTorch.

The peers need only one of them, NMS. Where it is missing, OpenCV's stands in: the same greedy algorithm, also in C++.
"""

import sys
import types

import torch


def _opencv_nms(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    import cv2

    corner_and_size = torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
    return torch.as_tensor(cv2.dnn.NMSBoxes(corner_and_size.numpy(), scores.numpy(), 0, iou_threshold)).long()


try:
    import torchvision
except RuntimeError:
    for name in [name for name in sys.modules if name.startswith("torchvision.")]:
        del sys.modules[name]
    sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")
    import torchvision

    torchvision.ops.nms = torchvision.ops.boxes.nms = _opencv_nms
