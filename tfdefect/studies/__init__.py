"""Ablations, sweeps and cross-validation: variants trained over seeds and folds, and compared in one table."""
