"""Scoring models against corpora."""

from voxage.analysis.evaluation import Evaluation, evaluate_classifier
from voxage.api.model import Model
from voxage.corpus import CorpusLike, as_corpus


def evaluate(
    model: Model, corpus: CorpusLike, *, scheme: str | None = None, telephone: bool = False
) -> Evaluation:
    """Score a model, and each of its subsystems, on a labelled corpus.

    With `telephone`, every clip is first passed through 300-3400 Hz and G.711.
    """
    return evaluate_classifier(model.classifier, as_corpus(corpus), scheme, telephone=telephone)
