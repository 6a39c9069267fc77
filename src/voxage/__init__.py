"""Tell a speaker's age and gender from speech."""

from voxage.analysis.evaluation import Evaluation
from voxage.analysis.records import Record
from voxage.analysis.segmentation import speaking_time
from voxage.analysis.streaming import Stream
from voxage.api import EXAMPLE, Model, enroll, evaluate, load, train
from voxage.audio import ReadOptions
from voxage.corpus import Corpus, read_corpus
from voxage.errors import CorpusError, ModelError, RecipeError, UsageError, VoxageError
from voxage.version import __version__

__all__ = [
    "EXAMPLE",
    "Corpus",
    "CorpusError",
    "Evaluation",
    "Model",
    "ModelError",
    "ReadOptions",
    "RecipeError",
    "Record",
    "Stream",
    "UsageError",
    "VoxageError",
    "__version__",
    "enroll",
    "evaluate",
    "load",
    "read_corpus",
    "speaking_time",
    "train",
]
