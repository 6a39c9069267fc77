"""The object that `load` and `train` return."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from voxage.analysis.inputs import Input, list_items, snapshot
from voxage.analysis.prediction import Predictor
from voxage.analysis.records import Record
from voxage.audio import ReadOptions
from voxage.errors import UsageError
from voxage.files import PathLike
from voxage.model.classifier import Classifier
from voxage.model.priors import Prior
from voxage.model.storage import (
    FORMAT_VERSION,
    load_classifier,
    model_path,
    save_classifier,
)

EXAMPLE = Path(__file__).parent.with_name("example.flac")  # a synthetic man's voice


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
