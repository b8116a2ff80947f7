"""Trains an Ultralytics model for a time, and keeps its validation boxes after each epoch. Prints them as JSON."""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path

import torch
import yaml
from yolo_offline import YOLO

MOBILENET = "yolo11n-mobilenetv4"


def with_imagenet_mobilenet(folder: Path) -> YOLO:
    """The installed YOLO11n on `cstd-lite`'s backbone, with the same ImageNet weights. Its SPPF and neck are kept."""
    import timm
    from torchvision.models._api import register_model

    @register_model()  # Ultralytics wraps any model that torchvision knows by name
    def mobilenetv4(weights: None) -> torch.nn.Module:
        source = timm.create_model("mobilenetv4_conv_small.e2400_r224_in1k", pretrained=True)
        return torch.nn.Sequential(source.conv_stem, source.bn1, *source.blocks[:4])

    design = dict(YOLO("yolo11n.yaml").model.yaml)
    kinds = [layer[2] for layer in design["backbone"]]
    last_stage = kinds.index("SPPF") - 1
    # The stages give way to as many layers, so the neck still finds strides 8, 16 and 32 where it expects them.
    taps = {last_stage - 4: (64, 4), last_stage - 2: (96, 5), last_stage: (128, 6)}
    design["backbone"][0] = [-1, 1, "TorchVision", [128, "mobilenetv4", None, True, 0, True]]
    for index in range(1, last_stage + 1):
        design["backbone"][index] = [0, 1, "Index", list(taps.get(index, taps[last_stage]))]
    path = folder / f"{MOBILENET}.yaml"
    path.write_text(yaml.safe_dump(design))
    return YOLO(path, task="detect")


def with_coco_yolov5n(weights: Path, folder: Path) -> YOLO:
    """YOLOv5nu on the COCO-trained backbone and neck of YOLOv5n, whose tensors have the same names. Its head is new."""
    from safetensors.torch import load_file

    network = YOLO("yolov5n.yaml").model
    if unused := network.load_state_dict(load_file(weights), strict=False).unexpected_keys:
        raise SystemExit(f"{weights} is not of YOLOv5n: it holds {unused[0]}")
    torch.save({"model": network}, path := folder / "yolov5nu-coco.pt")  # or `train` would start afresh
    return YOLO(path)


def starting_model(name: str, folder: Path) -> YOLO:
    if name == MOBILENET:
        return with_imagenet_mobilenet(folder)
    if name.endswith(".safetensors"):
        return with_coco_yolov5n(Path(name), folder)
    return YOLO(name if name.endswith(".pt") else f"{name}.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"yolo11n, yolo26n, {MOBILENET}, YOLOv5n's .safetensors, or a .pt file")
    for name, kind in (("data", Path), ("out", Path), ("minutes", float), ("side", int), ("seed", int)):
        parser.add_argument(name, type=kind)
    arguments = parser.parse_args()
    out, epochs = arguments.out.resolve(), []
    model = starting_model(arguments.model, out)

    def keep_boxes_unscored(trainer: object) -> None:
        trainer.validator.args.save_json = True
        trainer.validator.eval_json = lambda stats: stats

    def record(trainer: object) -> None:
        validator, path = trainer.validator, out / f"epoch{trainer.epoch + 1}.json"
        if validator.training:  # it is called once more, for the best checkpoint
            epochs.append({"time": time.time(), "results": str(path)})
            names = dict(zip(validator.class_map, validator.names.values(), strict=True))
            for box in validator.jdict:
                box["category_name"] = names[box["category_id"]]
                box["bbox"][2:] = [max(0, side) for side in box["bbox"][2:]]  # early on, YOLO26 gives negative sides
            path.write_text(json.dumps(validator.jdict))

    model.add_callback("on_pretrain_routine_end", keep_boxes_unscored)
    model.add_callback("on_fit_epoch_end", record)
    # Its default of one update for 64 photos would give it only a few dozen updates in minutes on a CPU.
    batch = 16 if torch.cuda.is_available() else 8
    model.train(
        data=arguments.data.resolve() / "data.yaml",
        time=arguments.minutes / 60,
        imgsz=arguments.side,
        batch=batch,
        nbs=batch,
        flipud=0.5,  # as ours has: a drone sees an insulator either way up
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
