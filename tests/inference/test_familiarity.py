import numpy as np
import pytest

from tests.support.painted import MODEL, dense, paint, predictor
from tests.support.scoring_cases import found
from tfdefect.inference.familiarity import Embedding, embed, fit_familiarity, photo_distance
from tfdefect.metadata import Familiarity, Metadata


def test_features_are_pooled_over_the_best_equipment_or_else_the_photo():
    features = np.zeros((2, 3, 2), np.float32)  # cells of 32 px
    features[0, 0], features[0, 1], features[1] = (3, 4), (-3, 4), (9, 0)
    on_equipment = embed(MODEL, features, found((1, 40, 0, 50, 10, 0.9), (0, 2, 2, 30, 30, 0.5)), np.array([96, 64]))
    assert on_equipment.vector == pytest.approx([0.6, 0.8]) and on_equipment.weight == pytest.approx(0.5, abs=0.01)
    assert embed(MODEL, features, found(), np.array([60, 30])).vector == pytest.approx([0, 1])


def test_the_distance_is_what_the_components_leave():
    known = Familiarity.from_statistics(np.array([[1, 1], [2, 0.5], [1, 0]]))
    views = [Embedding(np.array([99.0, 1]), 3), Embedding(np.array([1.0, 3]), 1)]
    assert photo_distance(known, views) == pytest.approx((3 * 0 + 1 * 4 / 2**0.5) / 4)


def test_the_limit_keeps_the_promised_share_of_ordinary_photos_and_rejects_others():
    random = np.random.default_rng(0)
    usual, other = random.normal(size=(2, 4, 32))

    def photos(count, basis):
        vectors = random.normal(size=(count, 4)) @ basis + 0.2 * random.normal(size=(count, 32))
        return [[Embedding(vector, 1)] for vector in vectors]

    fitted = fit_familiarity(photos(200, usual), photos(400, usual), share=0.1)
    stored = Metadata.model_validate_json(
        MODEL.model_copy(update={"familiarity": fitted}).model_dump_json()
    ).familiarity
    beyond = [
        np.mean([photo_distance(stored, one) > stored.max_distance for one in photos(500, basis)])
        for basis in (usual, other)
    ]
    assert beyond[0] == pytest.approx(0.1, abs=0.05) and beyond[1] > 0.95


def test_an_unfamiliar_photo_does_not_pass():
    known = Familiarity.from_statistics(np.array([[1, 0], [1, 1], [1, 0]])).model_copy(update={"max_distance": 0.5})
    for vector, status in (([1, 0.1], "no findings"), ([0.1, 1], "not recognised")):
        model = predictor(
            lambda images, vector=vector: [*dense(images), np.tile(vector, (1, 2, 3, 1))], familiarity=known
        )
        assert model.predict(paint((96, 64), (0, 8, 8, 88, 30, 0.9)))[0].status == status
