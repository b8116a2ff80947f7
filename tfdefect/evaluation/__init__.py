"""Scoring of detections against labels. Nothing here imports TensorFlow."""

from tfdefect.evaluation.scoring import Evaluation, quick_score, score
from tfdefect.evaluation.thresholds import choose_thresholds

__all__ = ["Evaluation", "choose_thresholds", "quick_score", "score"]
