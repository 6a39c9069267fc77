"""Tell a speaker's age and gender from speech."""

from voxage.analysis.evaluation import Evaluation
from voxage.analysis.inspection import Inspection
from voxage.analysis.measurement import Features, Supervectors
from voxage.analysis.records import Record
from voxage.analysis.segmentation import speaking_time
from voxage.analysis.streaming import Stream
from voxage.analysis.survey import Survey
from voxage.api import (
    EXAMPLE,
    Model,
    check_corpus,
    cross_validate,
    enroll,
    evaluate,
    extract_features,
    extract_supervectors,
    inspect,
    load,
    split_corpus,
    survey,
    train,
)
from voxage.audio import ReadOptions
from voxage.corpus import Corpus, read_corpus
from voxage.errors import CorpusError, ModelError, RecipeError, UsageError, VoxageError
from voxage.version import __version__

__all__ = [
    "EXAMPLE",
    "Corpus",
    "CorpusError",
    "Evaluation",
    "Features",
    "Inspection",
    "Model",
    "ModelError",
    "ReadOptions",
    "RecipeError",
    "Record",
    "Stream",
    "Supervectors",
    "Survey",
    "UsageError",
    "VoxageError",
    "__version__",
    "check_corpus",
    "cross_validate",
    "enroll",
    "evaluate",
    "extract_features",
    "extract_supervectors",
    "inspect",
    "load",
    "read_corpus",
    "speaking_time",
    "split_corpus",
    "survey",
    "train",
]
