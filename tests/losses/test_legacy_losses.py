"""Our losses against keras-cv 0.9 and tensorflow-addons 0.23, wherever the definitions coincide.

Their focal losses take one sigmoid a class and ours a softmax. The two are the same with one class beside the
background, since softmax(0, x) = (1 − sigmoid(x), sigmoid(x)).
"""

from pathlib import Path

import numpy as np
import pytest

from tests.support.batches import random_boxes
from tests.support.environments import needs, run_reference
from tfdefect.losses import CIoULoss, CostSensitiveFocalLoss, SmoothL1Loss, SoftmaxFocalLoss
from tfdefect.ops.boxes import iou

TF215 = "TFDEFECT_TF215_PYTHON"
FOCAL_SETTINGS = [(0.25, 2.0), (0.5, 2.0), (0.75, 0.5)]  # α and γ
PACKAGES = ["keras-cv", "addons"]

RANDOM = np.random.default_rng(0)
IS_OBJECT = np.float32(RANDOM.random((200, 1)) < 0.5)
LOGITS = np.float32(RANDOM.uniform(-5, 5, (200, 1)))
ONE_HOT, TWO_LOGITS = np.hstack([1 - IS_OBJECT, IS_OBJECT]), np.hstack([0 * LOGITS, LOGITS])
BOXES, PREDICTED = random_boxes(RANDOM, (2, 200), side=80)
SAME_SHAPE = np.float32(BOXES * RANDOM.uniform(0.7, 1.4, (200, 1)) + np.tile(RANDOM.uniform(-9, 9, (200, 2)), 2))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    arrays = {"is_object": IS_OBJECT, "logits": LOGITS, "focal_settings": FOCAL_SETTINGS}
    arrays |= {"boxes": BOXES, "predicted": PREDICTED, "same_shape": SAME_SHAPE}
    return run_reference(TF215, Path(__file__).with_name("legacy_losses.py"), tmp_path_factory.mktemp("losses"), arrays)


@needs(TF215)
@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize(("alpha", "gamma"), FOCAL_SETTINGS)
def test_focal_loss(theirs, package, alpha, gamma):
    ours = SoftmaxFocalLoss(alpha, gamma, reduction=None)(ONE_HOT, TWO_LOGITS)
    np.testing.assert_allclose(ours, theirs[f"{package} {alpha} {gamma}"], rtol=1e-4, atol=1e-7)


@needs(TF215)
@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize(("cost", "factor"), [(False, 1.0), (True, 1.5)])  # φ of a 32 px square at 640×640
def test_cost_sensitive_focal_loss_is_theirs_times_the_cost_factor(theirs, package, cost, factor):
    labels = np.hstack([ONE_HOT, np.full((len(ONE_HOT), 2), 32)])
    ours = CostSensitiveFocalLoss((640, 640), cost=cost, reduction=None)(labels, TWO_LOGITS)
    np.testing.assert_allclose(ours, factor * theirs[f"{package} 0.5 2.0"] / 0.5, rtol=1e-4, atol=1e-7)


@needs(TF215)
def test_ciou_loss_where_the_aspect_ratios_are_equal(theirs):
    np.testing.assert_allclose(CIoULoss(reduction=None)(BOXES, SAME_SHAPE), theirs["ciou_same_shape"], atol=1e-5)


@needs(TF215)
def test_ciou_loss_differs_only_by_keras_cvs_constant(theirs):
    """The CIoU paper has v = 4/π² · Δ², as we do. keras-cv squares the constant too."""
    widths, heights = np.stack([BOXES[:, 2:] - BOXES[:, :2], PREDICTED[:, 2:] - PREDICTED[:, :2]]).T
    squared_gap = np.diff(np.arctan(widths / heights))[:, 0] ** 2

    def aspect_penalty(constant):
        return (constant * squared_gap) ** 2 / (1 - theirs["iou"] + constant * squared_gap)

    corrected = theirs["ciou"] - aspect_penalty((4 / np.pi**2) ** 2) + aspect_penalty(4 / np.pi**2)
    np.testing.assert_allclose(CIoULoss(reduction=None)(BOXES, PREDICTED), corrected, atol=1e-5)


@needs(TF215)
def test_iou(theirs):
    np.testing.assert_allclose(iou(BOXES, PREDICTED), theirs["iou"], atol=1e-6)


@needs(TF215)
def test_smooth_l1_loss_is_the_sum_where_theirs_is_the_mean(theirs):
    np.testing.assert_allclose(SmoothL1Loss(reduction=None)(BOXES / 10, PREDICTED / 10), 4 * theirs["smooth_l1"], 1e-5)
