"""The `cstd` and `ssd` networks in plain PyTorch, layer for layer, with random weights. Needs torchvision."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torchvision_import  # noqa: F401
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import swin_t, vgg16


class Cbs(nn.Sequential):
    def __init__(self, inputs: int, width: int, kernel: int = 1, stride: int = 1) -> None:
        conv = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
        super().__init__(conv, nn.BatchNorm2d(width), nn.SiLU(inplace=True))

    def fold_norm(self) -> None:
        self[0], self[1] = nn.utils.fuse_conv_bn_eval(self[0], self[1]), nn.Identity()


class Attention(nn.Module):
    """Channel attention, then spatial attention. With `use_max` this is CBAM."""

    def __init__(self, width: int, use_max: bool) -> None:
        super().__init__()
        self.use_max = use_max
        self.squeeze, self.excite = nn.Linear(width, width // 16, bias=False), nn.Linear(width // 16, width, bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.squeeze(features.mean((2, 3))).relu()
        if self.use_max:
            hidden = hidden + self.squeeze(features.amax((2, 3))).relu()
        features = features * self.excite(hidden).sigmoid()[..., None, None]
        return features * self.spatial(torch.stack([features.mean(1), features.amax(1)], 1)).sigmoid()


class PerAnchor(nn.Module):
    """A convolution on each map → [B,A,values]."""

    def __init__(self, widths: Sequence[int], anchors: Sequence[int], values: int, kernel: int) -> None:
        super().__init__()
        self.values = values
        self.convs = nn.ModuleList(
            nn.Conv2d(width, count * values, kernel, padding=kernel // 2)
            for width, count in zip(widths, anchors, strict=True)
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        outputs = [conv(features).permute(0, 2, 3, 1) for conv, features in zip(self.convs, maps, strict=True)]
        return torch.cat([output.reshape(len(output), -1, self.values) for output in outputs], 1).float()


class Elan(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int = 4) -> None:
        super().__init__()
        self.bypass, self.entry = Cbs(inputs, width), Cbs(inputs, width)
        self.chain = nn.ModuleList(Cbs(width // 2 if index else width, width // 2, 3) for index in range(depth))
        self.merge = Cbs(2 * width + depth * width // 2, width)

    def forward(self, *parts: Tensor) -> Tensor:
        features = torch.cat(parts, 1)
        stages = [self.bypass(features), self.entry(features)]
        for block in self.chain:
            stages.append(block(stages[-1]))
        return self.merge(torch.cat(stages, 1))


class Spp(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.before = nn.Sequential(Cbs(inputs, width), Cbs(width, width, 3), Cbs(width, width))
        self.after = nn.Sequential(Cbs(4 * width, width), Cbs(width, width, 3))
        self.bypass, self.merge = Cbs(inputs, width), Cbs(2 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        pools = [self.before(features)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        return self.merge(torch.cat([self.after(torch.cat(pools, 1)), self.bypass(features)], 1))


class Up(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lateral, self.reduce, self.elan = Cbs(inputs, width), Cbs(2 * width, width), Elan(2 * width, width)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.elan(self.lateral(fine), functional.interpolate(self.reduce(coarse), scale_factor=2))


class Down(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.pooled = nn.Sequential(nn.MaxPool2d(2), Cbs(half, half))
        self.strided = nn.Sequential(Cbs(half, half), Cbs(half, half, 3, 2))
        self.elan = Elan(2 * width, width)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.elan(self.pooled(fine), self.strided(fine), coarse)


class Cstd(nn.Module):
    """Normalised [B,3,H,W] → boxes, classes and confidence, each [B,A,k]."""

    def __init__(self, classes: int, width: int = 128) -> None:
        super().__init__()
        features = swin_t().features  # its drop path is 0.2, as ours
        self.stages = nn.ModuleList([features[:4], features[4:6], features[6:]])
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for channels in (192, 384, 768))
        self.spp, self.up16, self.up8 = Spp(768, 4 * width), Up(384, 2 * width), Up(192, width)
        self.down16, self.down32 = Down(2 * width), Down(4 * width)
        self.stems = nn.ModuleList(
            nn.Sequential(Cbs(width * 2**level, width), Attention(width, use_max=False)) for level in range(3)
        )
        self.towers = nn.ModuleList(
            nn.ModuleList(nn.Sequential(Cbs(width, width, 3), Cbs(width, width, 3)) for _ in range(3)) for _ in range(3)
        )
        self.branches = nn.ModuleList(PerAnchor([width] * 3, [3] * 3, values, 1) for values in (4, classes, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        features, maps = images, []
        for stage, norm in zip(self.stages, self.norms, strict=True):
            features = stage(features)
            maps.append(norm(features).permute(0, 3, 1, 2))
        coarse = self.spp(maps[2])
        middle = self.up16(maps[1], coarse)
        fine = self.up8(maps[0], middle)
        middle = self.down16(fine, middle)
        levels = (fine, middle, self.down32(middle, coarse))
        stems = [stem(level) for stem, level in zip(self.stems, levels, strict=True)]
        return [
            branch([tower(stem) for tower, stem in zip(towers, stems, strict=True)])
            for branch, towers in zip(self.branches, self.towers, strict=True)
        ]


class L2Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((width, 1, 1), 20.0))

    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(features, dim=1) * self.scale


def _conv_relu(inputs: int, width: int, kernel: int, **options: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, width, kernel, **options), nn.ReLU(inplace=True))


class Ssd(nn.Module):
    """Normalised [B,3,300,300] → boxes and classes, each [B,8732,k]."""

    def __init__(self, classes: int, width: int = 256) -> None:
        super().__init__()
        trunk = vgg16().features
        trunk[16].ceil_mode = True  # 75 cells give 38
        self.stages = nn.ModuleList([trunk[:5], trunk[5:10], trunk[10:17], trunk[17:24]])
        fc6 = _conv_relu(512, 1024, 3, padding=6, dilation=6)
        self.rest = nn.Sequential(trunk[24:30], nn.MaxPool2d(3, 1, 1), fc6, _conv_relu(1024, 1024, 1))
        self.laterals = nn.ModuleList(
            nn.Sequential(L2Norm(channels), nn.Conv2d(channels, width, 1)) for channels in (64, 128, 256, 512)
        )
        self.downs = nn.ModuleList(nn.Conv2d(width, width, 3, 2, 1) for _ in range(3))
        self.cbams = nn.ModuleList(Attention(width, use_max=True) for _ in range(2))
        self.extras = nn.ModuleList(
            nn.Sequential(_conv_relu(inputs, out // 2, 1), _conv_relu(out // 2, out, 3, stride=step, padding=step - 1))
            for inputs, out, step in ((1024, 512, 2), (512, 256, 2), (256, 256, 1), (256, 256, 1))
        )
        widths, anchors = (width, width, 512, 256, 256, 256), (4, 6, 6, 6, 4, 4)
        self.branches = nn.ModuleList(PerAnchor(widths, anchors, values, 3) for values in (4, classes + 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        features, fused = images, []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            fused.append(lateral(features))
        for index in (2, 1, 0):
            coarser = functional.interpolate(fused[index + 1], fused[index].shape[2:], mode="bilinear")
            fused[index] = fused[index] + coarser
        for index, down in enumerate(self.downs):
            fused[index + 1] = fused[index + 1] + down(fused[index])
        maps = [cbam(level) for cbam, level in zip(self.cbams, fused[2:], strict=True)]
        features = self.rest(features)
        for extra in self.extras:
            features = extra(features)
            maps.append(features)
        return [branch(maps) for branch in self.branches]


NETWORKS = {"cstd": Cstd, "ssd": Ssd}
