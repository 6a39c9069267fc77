"""Making models from corpora."""

from msgspec.structs import replace

from voxage.api.model import Model
from voxage.cache import Cache
from voxage.corpus import CorpusLike, as_corpus
from voxage.files import PathLike
from voxage.labels import get_scheme
from voxage.model.fitting import enroll_speech, fit_classifier
from voxage.model.recipe import DEFAULT_RECIPE, Recipe, read_recipe
from voxage.model.storage import shipped_graphs


def train(
    corpus: CorpusLike,
    *,
    dev: CorpusLike | None = None,
    recipe: Recipe | PathLike = DEFAULT_RECIPE,
    scheme: str | None = None,
) -> Model:
    """Train a recipe, given by name or as a TOML file, on a corpus.

    Calibration and fusion are tuned on `dev`, or without it on speakers held out of `corpus`.
    `scheme` takes the place of the recipe's own.
    """
    recipe = recipe if isinstance(recipe, Recipe) else read_recipe(recipe)
    if scheme is not None:
        recipe = replace(recipe, scheme=get_scheme(scheme).name)
    corpus, dev = as_corpus(corpus), None if dev is None else as_corpus(dev)
    return Model(
        fit_classifier(corpus, dev, recipe, shipped_graphs(recipe), Cache.from_environment())
    )


def enroll(model: Model, corpus: CorpusLike) -> Model:
    """A new model, whose sparse dictionary also holds the corpus. Nothing is retrained."""
    return Model(enroll_speech(model.classifier, as_corpus(corpus), Cache.from_environment()))
