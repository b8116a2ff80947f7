import subprocess
import sys
from itertools import product

import pytest
import yaml

from tfdefect.api.study import plan_study
from tfdefect.cli.main import main
from tfdefect.config import preset
from tfdefect.errors import UserError
from tfdefect.studies.definition import builtin_studies


def configs(name, **options):
    return {trial.variant.name: trial.config for trial in plan_study(name, "photos", **options).trials}


def same_recipe(config, name):
    return config.flat() | {"preset": name} == preset(name).flat()


@pytest.mark.parametrize("name", builtin_studies())
def test_every_builtin_study_plans_distinct_runs(name):
    trials = plan_study(name, "photos", pretraining_data=["voc"] if name == "cstd-transfer" else []).trials
    assert len({trial.run.path for trial in trials}) == len({trial.config for trial in trials}) == len(trials) > 0
    assert any(trial.variant.paper for trial in trials)


def test_the_ssd_ablation_has_all_eight_combinations_between_the_two_presets():
    rows = list(configs("ssd-ablation").values())
    switches = {(row.model.fusion, bool(row.model.cbam), row.loss.focal) for row in rows}
    assert switches == set(product((False, True), repeat=3))
    assert same_recipe(rows[0], "ssd-baseline") and same_recipe(rows[-1], "ssd")


def test_the_mu_sweep_starts_with_the_factor_off():
    trials = plan_study("cstd-mu", "photos").trials
    assert [trial.variant.at for trial in trials] == [0, 5, 10, 15, 20]
    assert [trial.config.loss.mu for trial in trials[1:]] == [5, 10, 15, 20]
    assert not trials[0].config.loss.class_cost and not trials[0].config.loss.confidence_cost
    assert same_recipe(trials[1].config, "cstd") and trials[1].variant.paper == {"mAP50": 92.7}


def test_transfer_starts_from_the_one_pretraining_run():
    first, *others = plan_study("cstd-transfer", "photos", seeds=[0, 1], folds=2, pretraining_data="voc").trials
    assert (first.data, first.config.train.epochs, first.config.train.rate) == (("voc",), 20, 1e-3)
    assert first.config.data.folds == 0
    assert [trial.config.train.start_from for trial in others] == [None, first.run.path.resolve()] * 4
    repeats = [(trial.config.train.seed, trial.config.data.fold) for trial in others[::2]]
    assert repeats == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_shared_settings_do_not_undo_what_a_variant_tests():
    rows = configs("cstd-heads", settings={"model": {"head": "plain"}, "train.rate": 0.5}, epochs=3)
    assert rows["coupled"].model.head == "coupled_attention"
    assert {(row.train.rate, row.train.epochs) for row in rows.values()} == {(0.5, 3)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"variants": []}, "needs variants or a sweep"),
        ({"variant": []}, "variant: Extra inputs"),
        ({"model": "cstf"}, "Did you mean 'cstd'"),
        ({"variants": [{"name": "a", "settings": {"loss.mu": 0}}]}, "variant 'a': loss.mu cannot be 0"),
        ({"variants": [{"name": "a b"}, {"name": "A/B"}]}, "named alike"),
        ({"variants": [{"name": "=1+1"}]}, "starts with a letter or digit"),
        ({"variants": [{"name": "../up"}]}, "starts with a letter or digit"),
        ({"variants": [{"name": "a", "transfer": True}]}, "pretraining"),
        ({"variants": [{"name": "a", "paper": {"map": 1}}]}, "'map' is not a column"),
        ({"sweep": {"setting": "loss.bta", "values": [1]}}, "Did you mean 'loss.beta'"),
        ({"settings": {"train.seed": 3}}, "from its `seeds`"),
        ({"settings": {"data.split_seed": 3}, "seeds": [1, 1]}, "given twice"),
        ({"variants": [{"name": "a", "settings": {"data.split_seed": 3}}]}, "same photos"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 3, "results": {"other": "found.json"}}, "needs {fold}"),
    ],
)
def test_a_bad_study_is_refused_by_name(tmp_path, content, message):
    path = tmp_path / "bad.yaml"
    path.write_text(yaml.safe_dump({"model": "cstd", "variants": [{"name": "a"}]} | content))
    with pytest.raises(UserError) as refusal:
        plan_study(path, "photos")
    assert str(path) in str(refusal.value) and message in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cstd-head"], "Did you mean 'cstd-heads'"),
        (["cstd-heads"], "--data"),
        (["cstd-heads", "--only", "couple"], "Did you mean 'coupled'"),
        (["cstd-transfer", "--data", "photos"], "--pretraining-data"),
    ],
)
def test_bad_arguments_are_refused(capsys, arguments, message):
    assert main(["study", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_listing_and_planning_load_nothing_heavy(tmp_path):
    script = (
        "import sys; from tfdefect.cli.main import main; main(['study']); main(['study', 'cstd-folds', '--plan']);"
        "assert not {'tensorflow', 'matplotlib', 'cv2'} & sys.modules.keys()"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "ssd-ablation" in output and output.count("to do") == 5
