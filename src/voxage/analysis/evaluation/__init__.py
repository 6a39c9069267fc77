"""Scoring a model against a labelled corpus, with intervals from resampling its speakers."""

from voxage.analysis.evaluation.procedure import evaluate_classifier
from voxage.analysis.evaluation.result import Evaluation
from voxage.analysis.evaluation.units import Unit

__all__ = ["Evaluation", "Unit", "evaluate_classifier"]
