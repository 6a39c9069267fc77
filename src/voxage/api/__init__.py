"""What `import voxage` gives."""

from voxage.api.evaluation import evaluate
from voxage.api.features import extract_features, extract_supervectors, inspect
from voxage.api.model import EXAMPLE, Model, load
from voxage.api.survey import survey
from voxage.api.training import check_corpus, cross_validate, enroll, split_corpus, train

__all__ = [
    "EXAMPLE",
    "Model",
    "check_corpus",
    "cross_validate",
    "enroll",
    "evaluate",
    "extract_features",
    "extract_supervectors",
    "inspect",
    "load",
    "split_corpus",
    "survey",
    "train",
]
