"""What `import voxage` gives."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from voxage.analysis.evaluation import Evaluation, evaluate_classifier
from voxage.analysis.inputs import Input, list_items, snapshot
from voxage.analysis.prediction import Predictor
from voxage.analysis.records import Record
from voxage.audio import ReadOptions
from voxage.cache import Cache
from voxage.corpus import Corpus, read_corpus
from voxage.errors import UsageError
from voxage.files import PathLike
from voxage.labels import get_scheme
from voxage.model.classifier import Classifier
from voxage.model.fitting import enroll_speech, fit_classifier
from voxage.model.priors import Prior
from voxage.model.recipe import DEFAULT_RECIPE, Recipe, read_recipe
from voxage.model.storage import (
    FORMAT_VERSION,
    load_classifier,
    model_path,
    save_classifier,
    shipped_graphs,
)

EXAMPLE = Path(__file__).with_name("example.flac")  # a synthetic man's voice


class Model:
    """A trained model. `load` and `train` make one, and threads may share it."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def __repr__(self) -> str:
        return f"<voxage.Model of {', '.join(self.classifier.subsystem_names)}>"

    def predict(
        self,
        source: Input,
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        sample_rate: int | None = None,
        encoding: str | None = None,
        channels: int | None = None,
        channel: int | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> list[Record]:
        """One record for each voice. Sound that cannot be read gives an `error` record.

        Parameters
        ----------
        source
            A file, folder or manifest by name; a file's bytes; a binary file object; or an array
            of shape (n_samples,), (n_samples, n_channels) or (n_channels, n_samples).
        prior
            `population` expects mostly adults; `balanced` weighs the classes equally. Or give
            your own shares, by class or by age group.
        scheme
            Where the age groups part, if not as in training. The model must know ages.
        sample_rate, encoding, channels
            Describe sound that has no header. An array needs only `sample_rate`.
        channel, start, end
            Select part of the sound: a channel counted from 0, and times in seconds.
        """
        options = ReadOptions(sample_rate, encoding, channels, channel, start, end)
        batches = Predictor(self.classifier, prior, scheme)(list_items(source, options))
        return [record for records in batches for record in records]

    def predict_many(
        self,
        sources: Iterable[Input],
        *,
        prior: Prior = "population",
        scheme: str | None = None,
        options: ReadOptions | None = None,
    ) -> Iterator[Record]:
        """The records of many sources, in order, worked out over all cores.

        A few sources are taken ahead, so arrays and file objects are copied as they are taken.
        """
        if isinstance(sources, str | bytes | os.PathLike | np.ndarray):
            raise UsageError("predict_many takes a list of sources. For one source, use predict.")
        options = options or ReadOptions()
        items = (item for each in sources for item in list_items(snapshot(each), options))
        batches = Predictor(self.classifier, prior, scheme)(items)
        return (record for records in batches for record in records)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, whole or not at all."""
        save_classifier(self.classifier, Path(path))

    def info(self) -> dict[str, Any]:
        """The model's classes, recipe, fusion weights and origin, as plain data."""
        shares = self.classifier.fusion.shares.round(3).tolist()
        return {
            "format_version": FORMAT_VERSION,
            "scheme": self.classifier.recipe.scheme,
            "sample_rate": self.classifier.extractor.sample_rate,
            "subsystems": dict(zip(self.classifier.subsystem_names, shares, strict=True)),
            **msgspec.to_builtins(self.classifier.description),
        }


def load(path: PathLike | None = None) -> Model:
    """The embedded model, the one named `"large"`, or the one saved at `path`."""
    return Model(load_classifier(model_path(path)))


def train(
    corpus: Corpus | PathLike,
    *,
    dev: Corpus | PathLike | None = None,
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
    corpus, dev = _as_corpus(corpus), None if dev is None else _as_corpus(dev)
    return Model(
        fit_classifier(corpus, dev, recipe, shipped_graphs(recipe), Cache.from_environment())
    )


def enroll(model: Model, corpus: Corpus | PathLike) -> Model:
    """A new model, whose sparse dictionary also holds the corpus. Nothing is retrained."""
    return Model(enroll_speech(model.classifier, _as_corpus(corpus), Cache.from_environment()))


def evaluate(
    model: Model, corpus: Corpus | PathLike, *, scheme: str | None = None, telephone: bool = False
) -> Evaluation:
    """Score a model, and each of its subsystems, on a labelled corpus.

    With `telephone`, every clip is first passed through 300-3400 Hz and G.711.
    """
    return evaluate_classifier(model.classifier, _as_corpus(corpus), scheme, telephone=telephone)


def _as_corpus(corpus: Corpus | PathLike) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else read_corpus(corpus)
