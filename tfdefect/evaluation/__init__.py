"""Scoring of detections against labels. Nothing here imports TensorFlow."""

from tfdefect.evaluation.scoring import Evaluation, quick_score, score
from tfdefect.evaluation.thresholds import calibrate_review, choose_thresholds

__all__ = ["Evaluation", "calibrate_review", "choose_thresholds", "quick_score", "score"]
