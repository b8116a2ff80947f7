from dataclasses import replace

import pytest

import tfdefect
from tfdefect.training.resolve import resolve_config


@pytest.mark.parametrize(
    ("copies", "settings", "epochs"),
    [
        (5, {}, 150),
        (500, {}, 27),  # 1,500 steps an epoch, and 40,000 at least
        (500, {"train.epochs": 150}, 150),
        (1, {"train.epochs": 9, "train.max_steps": 10}, 4),
    ],
)
def test_a_large_data_set_gets_fewer_epochs_unless_they_are_given(scenes, copies, settings, epochs):
    dataset = tfdefect.load_dataset(scenes)
    dataset = replace(dataset, splits={"train": dataset.splits["train"] * copies})
    config = resolve_config(tfdefect.preset("cstd-lite").with_settings(settings), dataset)
    assert config.train.epochs == epochs
    assert resolve_config(config.with_settings(settings), dataset) == config  # as a resumed run does
