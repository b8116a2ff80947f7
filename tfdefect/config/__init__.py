"""Settings, presets and their files. Nothing here imports TensorFlow, so a wrong setting is refused at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from tfdefect.config import cstd, ssd
from tfdefect.config.base import Config, describe_error, flatten, nearest
from tfdefect.errors import UserError

PRESETS: dict[str, Config] = {config.preset: config for config in (*ssd.PRESETS, *cstd.PRESETS)}
FAMILIES = {config.family: type(config) for config in PRESETS.values()}


def preset(name: str) -> Config:
    """The settings of a named recipe.

    Args:
        name: `cstd-lite`, `cstd-plus`, `cstd`, `ssd`, `ssd-baseline` or `demo`.

    Returns:
        A frozen config, whose `with_settings` gives a changed copy.

    Example:
        >>> config = tfdefect.preset("cstd-lite").with_settings({"train.rate": 1e-3})
    """
    if name not in PRESETS:
        raise UserError(
            f"'{name}' is not a preset. Did you mean '{nearest(name, list(PRESETS))}'? There are: {', '.join(PRESETS)}."
        )
    return PRESETS[name]


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    try:
        values = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"{path}: cannot be read as YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path}: expected lines of the form 'name: value'")
    return values


def read_changes(path: Path) -> dict[str, Any]:
    """The settings in a user's file, by dotted name. A run's config.yaml, known by its `family`, repeats that run."""
    changes = dict(flatten(read_yaml(path)))
    family = FAMILIES.get(str(changes.pop("family", None)))  # the preset decides it
    if family is None:
        return changes
    if str(backbone := changes.get("model.backbone")).endswith(".keras"):
        changes["model.backbone"] = str(path.parent / str(backbone))
    return {**family.former_defaults, **changes}


def read_config(path: Path) -> Config:
    """A complete config, as a run folder stores it. It does not depend on today's presets."""
    config = parse_config(read_yaml(path), str(path))
    file = config.backbone_file  # relative to the run, so that the folder can be moved
    return config.with_settings({"model.backbone": str(path.parent / file)}) if file else config


def parse_config(values: Mapping[str, Any], source: str) -> Config:
    try:
        return FAMILIES.get(str(values.get("family")), cstd.CstdConfig).model_validate(values)
    except ValidationError as error:
        raise UserError(f"{source}: {describe_error(error)}") from None
