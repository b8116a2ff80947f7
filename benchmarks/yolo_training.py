"""Trains an Ultralytics model for a time, and keeps its validation boxes after each epoch. Prints them as JSON."""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path

import yaml
from yolo_offline import YOLO

RESNET = "yolo11n-resnet18"
RESNET_WEIGHTS = "timm/resnet18.a1_in1k"


def with_imagenet_resnet(folder: Path) -> YOLO:
    """The installed YOLO11n with torchvision's ResNet18 for its convolutional stages; its SPPF and neck are kept."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchvision.models import resnet18

    design = dict(YOLO("yolo11n.yaml").model.yaml)
    kinds = [layer[2] for layer in design["backbone"]]
    last_stage = kinds.index("SPPF") - 1
    # The stages give way to as many layers, so the neck still finds strides 8, 16 and 32 where it expects them.
    taps = {last_stage - 4: (128, 6), last_stage - 2: (256, 7), last_stage: (512, 8)}
    design["backbone"][0] = [-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]]
    for index in range(1, last_stage + 1):
        design["backbone"][index] = [0, 1, "Index", list(taps.get(index, (512, 8)))]
    path = folder / f"{RESNET}.yaml"
    path.write_text(yaml.safe_dump(design))
    model, source = YOLO(path, task="detect"), resnet18()
    source.load_state_dict(load_file(hf_hub_download(RESNET_WEIGHTS, "model.safetensors")))
    weights = torch.nn.Sequential(*list(source.children())[:-2]).state_dict()

    def load_backbone(trainer: object) -> None:
        for network in (trainer.model, trainer.ema.ema):
            network.model[0].m.load_state_dict(weights)

    model.add_callback("on_pretrain_routine_end", load_backbone)  # the trainer builds its own network
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"yolo11n, yolo26n, {RESNET}, or a .pt file to start from")
    for name, kind in (("data", Path), ("out", Path), ("minutes", float), ("side", int), ("seed", int)):
        parser.add_argument(name, type=kind)
    arguments = parser.parse_args()
    name, out, epochs = arguments.model, arguments.out.resolve(), []
    source = name if name.endswith(".pt") else f"{name}.yaml"
    model = with_imagenet_resnet(out) if name == RESNET else YOLO(source)

    def keep_boxes_unscored(trainer: object) -> None:
        trainer.validator.args.save_json = True
        trainer.validator.eval_json = lambda stats: stats

    def record(trainer: object) -> None:
        validator, path = trainer.validator, out / f"epoch{trainer.epoch + 1}.json"
        if validator.training:  # it is called once more, for the best checkpoint
            epochs.append({"time": time.time(), "results": str(path)})
            names = dict(zip(validator.class_map, validator.names.values(), strict=True))
            path.write_text(json.dumps([box | {"category_name": names[box["category_id"]]} for box in validator.jdict]))

    model.add_callback("on_pretrain_routine_end", keep_boxes_unscored)
    model.add_callback("on_fit_epoch_end", record)
    model.train(
        data=arguments.data.resolve() / "data.yaml",
        time=arguments.minutes / 60,
        imgsz=arguments.side,
        seed=arguments.seed,
        cache=True,
        deterministic=False,
        plots=False,
        project=out.parent,
        name=out.name,
        exist_ok=True,
    )
    print("\n" + json.dumps(epochs))


if __name__ == "__main__":
    main()
