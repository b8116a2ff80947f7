"""A whole config, and what it asks of each detector family."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ValidationError

from tfdefect.config.fields import Settings
from tfdefect.config.sections import (
    AugmentSettings,
    DataSettings,
    DetectSettings,
    MachineSettings,
    ModelSettings,
    TileSettings,
    TrainSettings,
)
from tfdefect.errors import UserError


class Config(Settings):
    """Typed, frozen settings. Each detector family subclasses it with its own `model` and `loss` sections."""

    detector_class: ClassVar[str]  # "module:Class"; named, not imported, so that settings load without TensorFlow
    stretch: ClassVar[bool] = False  # photos are stretched to the input size, not letterboxed
    former_defaults: ClassVar[Mapping[str, Any]] = {}  # what earlier versions did, where they had no setting for it

    preset: str
    model: ModelSettings
    loss: Settings
    train: TrainSettings = TrainSettings()
    augment: AugmentSettings = AugmentSettings()
    tiles: TileSettings = TileSettings()
    data: DataSettings = DataSettings()
    detect: DetectSettings = DetectSettings()
    machine: MachineSettings = MachineSettings()
    family: str

    def anchor_shapes(self) -> np.ndarray:
        """[S,2] widths and heights in input pixels."""
        raise NotImplementedError

    def with_input_size_for(self, photo_sizes: np.ndarray) -> Self:
        """A copy with `model.size` decided, given [P,2] heights and widths."""
        return self

    def with_anchors_for(self, box_sizes: np.ndarray, source: Config | None) -> Self:
        """A copy with its anchors decided, given [N,2] sizes in input pixels and any model whose head it inherits."""
        return self

    @property
    def backbone_file(self) -> str | None:
        """The `.keras` file of a backbone that is not built in."""
        return None

    @property
    def has_large_backbone(self) -> bool:
        """Whether bfloat16 would pay on a CPU. A small backbone spends more on conversions than it saves."""
        return True

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted name, as plain JSON values."""
        return dict(flatten(self.model_dump(mode="json")))

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with `settings` changed; they are nested or named like `train.epochs`."""
        values, known = self.model_dump(), [key for key in self.flat() if "." in key]
        changes = dict(flatten(settings))
        if "train.epochs" in changes:
            changes.setdefault("train.max_steps", None)
        for key, value in changes.items():
            if key not in known:
                raise UserError(f"'{key}' is not a setting of {self.preset}. Did you mean '{nearest(key, known)}'?")
            section, name = key.split(".")
            values[section][name] = value
        try:
            return self.model_validate(values)
        except ValidationError as error:
            raise UserError(describe_error(error)) from None

    def derive(self, preset: str, **sections: Mapping[str, Any]) -> Self:
        """Another preset, which differs from this one in `sections`."""
        return self.with_settings(sections).model_copy(update={"preset": preset})


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nearest(name: str, known: list[str]) -> str:
    """The known name most like `name`, also when its section is missing or wrong."""

    def likeness(candidate: str) -> tuple[float, float]:
        leaves = difflib.SequenceMatcher(None, name.split(".")[-1], candidate.split(".")[-1])
        return leaves.ratio(), difflib.SequenceMatcher(None, name, candidate).ratio()

    return max(known, key=likeness)


def describe_error(error: ValidationError) -> str:
    first = error.errors()[0]
    name = ".".join(str(part) for part in first["loc"][:2])
    if first["type"] == "value_error":
        return f"{name}: {first['msg'].removeprefix('Value error, ')}"
    return f"{name} cannot be {first['input']!r}. {first['msg']}."
