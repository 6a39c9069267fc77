"""Model files: a ZIP archive of `model.json` and `arrays.safetensors`."""

import io
import zipfile
import zlib
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from voxage.errors import ModelError
from voxage.files import PathLike, write_whole
from voxage.labels import CLASSES
from voxage.model.classifier import Classifier, Description

FORMAT_VERSION = 1
EMBEDDED = Path(__file__).with_name("embedded.voxage")
LARGEST_BYTES = 4 * 2**30

_DESCRIPTION, _ARRAYS = "model.json", "arrays.safetensors"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),  # of the archive
    *(msgspec.MsgspecError, SafetensorError),  # of a member
    *(LookupError, TypeError, ValueError),  # of arrays that do not fit the recipe
)


class _Version(msgspec.Struct):
    format_version: int


def model_path(given: PathLike | None) -> Path:
    """The embedded model's file, or the path as it was given."""
    return EMBEDDED if given is None else Path(given)


def save_classifier(classifier: Classifier, path: Path) -> None:
    """Write a model whole or not at all. The same model always gives the same bytes."""
    description = {"format_version": FORMAT_VERSION} | msgspec.to_builtins(classifier.description)
    arrays = {name: np.asarray(array, order="C") for name, array in classifier.arrays.items()}
    members = {
        _DESCRIPTION: msgspec.json.format(msgspec.json.encode(description)),
        _ARRAYS: safetensors.numpy.save(arrays),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)  # a bare ZipInfo has a fixed date
    write_whole(path, content.getvalue())


def load_classifier(path: Path) -> Classifier:
    """Read a model. Nothing in it is ever run as code."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise ModelError(f"the model {path} cannot be read: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _read_archive(path, archive)
    except (OSError, *_DAMAGE) as error:
        raise ModelError(
            f"{path} is damaged, or is not a voxage model: copy or train it again."
        ) from error


def _read_archive(path: Path, archive: zipfile.ZipFile) -> Classifier:
    if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
        raise ModelError(f"{path} unpacks to more than the {LARGEST_BYTES >> 30} GiB of a model.")
    text = archive.read(_DESCRIPTION)
    version = msgspec.json.decode(text, type=_Version).format_version
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} "
            f"that this voxage reads: upgrade voxage to open it."
        )
    description = msgspec.json.decode(text, type=Description)
    arrays = safetensors.numpy.load(archive.read(_ARRAYS))
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("an array is not finite")
    classifier = Classifier(description, arrays)
    n_classes = len(set(description.classes) & set(CLASSES))
    if any(each.offsets.shape != (n_classes,) for each in classifier.fusion.calibrations):
        raise ValueError("the classes do not fit the arrays")
    return classifier
