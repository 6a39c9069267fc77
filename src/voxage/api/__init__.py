"""What `import voxage` gives."""

from voxage.api.evaluation import evaluate
from voxage.api.model import EXAMPLE, Model, load
from voxage.api.training import enroll, train

__all__ = ["EXAMPLE", "Model", "enroll", "evaluate", "load", "train"]
