"""Runs in the PyTorch environment: INPUTS.npz OUTPUTS.npz FOLDER, where FOLDER holds `<backbone>.safetensors`."""

import re
import sys
import types
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file, save_file

# Only torchvision's Python models are used, so its compiled operators need not match a CPU-only build of PyTorch.
sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")

import timm  # noqa: E402
import torchvision  # noqa: E402

TORCHVISION_SWIN_NAMES = [
    (r"^patch_embed\.proj", "features.0.0"),
    (r"^patch_embed\.norm", "features.0.2"),
    (r"^layers\.(\d)\.downsample", lambda match: f"features.{2 * int(match[1])}"),
    (r"^layers\.(\d)\.blocks", lambda match: f"features.{2 * int(match[1]) + 1}"),
    (r"mlp\.fc1", "mlp.0"),
    (r"mlp\.fc2", "mlp.3"),
    (r"^head\.fc", "head"),
]


def swin_maps(images, weights):
    model = torchvision.models.swin_t().eval()
    renamed = {}
    for key, tensor in weights.items():
        for pattern, replacement in TORCHVISION_SWIN_NAMES:
            key = re.sub(pattern, replacement, key)
        renamed[key] = tensor
    for key, parameter in model.named_parameters():
        parameter.copy_(renamed[key])
    stages = [model.features[:4](images)]
    stages += [model.features[4:6](stages[0])]
    stages += [model.features[6:](stages[1])]
    plain = [torch.nn.functional.layer_norm(stage, stage.shape[-1:]) for stage in stages[:2]]
    return [*plain, model.norm(stages[2])]


def timm_maps(model, modules, images):
    maps = []
    for module in modules:
        model.get_submodule(module).register_forward_hook(lambda _, __, output: maps.append(output.permute(0, 2, 3, 1)))
    model.eval().forward_features(images)
    return maps


def pretrained_maps(name, modules, images, weights):
    model = timm.create_model(name)
    model.load_state_dict(weights)
    return timm_maps(model, modules, images)


def darknet_maps(images, path):
    """With no published weights at hand, timm's random ones go to `path` for the other side to load."""
    model = timm.create_model("darknet53", act_layer=partial(torch.nn.LeakyReLU, 0.1), zero_init_last=False)
    model.train().forward_features(images)  # moves the running statistics off 0 and 1
    save_file(model.state_dict(), path)
    return timm_maps(model, ["stages.2", "stages.3", "stages.4"], images)


def ssd_maps(images, weights):
    """torchvision's SSD trunk, with fc6 and fc7 taken from the classifier."""
    vgg = torchvision.models.vgg16()
    vgg.load_state_dict({key: tensor for key, tensor in weights.items() if key.startswith("features")}, strict=False)
    trunk = torchvision.models.detection.ssd.SSDFeatureExtractorVGG(vgg.features, highres=False).eval()
    _, fc6, _, fc7, _ = trunk.extra[0][-1]
    taps = torch.tensor([0, 3, 6])
    fc6.weight.copy_(weights["pre_logits.fc1.weight"][::4].index_select(2, taps).index_select(3, taps))
    fc6.bias.copy_(weights["pre_logits.fc1.bias"][::4])
    fc7.weight.copy_(weights["pre_logits.fc2.weight"][::4, ::4])
    fc7.bias.copy_(weights["pre_logits.fc2.bias"][::4])
    conv4_3 = trunk.features(images)
    maps = [vgg.features[:end](images) for end in (5, 10, 17, 24)] + [conv4_3, trunk.extra[0](conv4_3)]
    return [features.permute(0, 2, 3, 1) for features in maps]


def main(inputs, outputs, folder):
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    images = {name: torch.from_numpy(array).permute(0, 3, 1, 2) for name, array in np.load(inputs).items()}

    def weights(name):
        return load_file(f"{folder}/{name}.safetensors")

    maps = {
        "swin_t": swin_maps(images["backbone"], weights("swin_t")),
        "darknet53": darknet_maps(images["backbone"], f"{folder}/darknet53.safetensors"),
        "ssd": ssd_maps(images["ssd"], weights("vgg16")),
    }
    for name, timm_name, modules in [
        ("mobilenetv4", "mobilenetv4_conv_small", ["blocks.1", "blocks.2", "blocks.3"]),
        ("resnet50", "resnet50", ["layer2", "layer3", "layer4"]),
        ("vgg16", "vgg16", ["features.22", "features.29", "features.30"]),
    ]:
        maps[name] = pretrained_maps(timm_name, modules, images["backbone"], weights(name))
    np.savez(outputs, **{f"{name}_{level}": array for name in maps for level, array in enumerate(maps[name])})


if __name__ == "__main__":
    main(*sys.argv[1:])
