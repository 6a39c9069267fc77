"""Files that hold many recordings: Hugging Face audio Parquet, and WebDataset tar."""

import io
import json
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from voxage.analysis.items import Item
from voxage.analysis.locations import is_location, open_location, without_secrets
from voxage.analysis.records import column_behind
from voxage.audio import MEDIA_SUFFIXES, ReadOptions
from voxage.corpus import name_column
from voxage.corpus.table import OTHER_NAMES
from voxage.errors import AudioError

LARGEST_MEMBER_BYTES = 2**30  # several are in memory at a time

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_SAMPLE_MEMBERS = 16  # at most; a plain tar of `call.001.wav` and so on would be one sample
_PARQUET_ROWS = 16  # read at a time
_CELL_NAMES = {
    "id": ("id",),
    "speaker": ("speaker", *OTHER_NAMES["speaker"]),
    "declared_age": ("age",),
    "declared_gender": ("gender", *OTHER_NAMES["gender"]),
}

Member = tuple[str, bytes | None]  # a name, and the content unless there is too much


def is_shard(name: str) -> bool:
    """A local Parquet file without audio in it is not one: it may be a manifest."""
    path = without_secrets(name).lower()
    if not path.endswith(".parquet") or is_location(name):
        return path.endswith((*_TAR_SUFFIXES, ".parquet"))
    import pyarrow.parquet  # slow to import

    try:
        return bool(_audio_columns(pyarrow.parquet.read_schema(name)))
    except (OSError, pyarrow.ArrowException):
        return True  # so that reading it reports the damage


@dataclass(frozen=True)
class Shard:
    """It is read from start to end as its items are taken, and never unpacked."""

    location: str
    options: ReadOptions
    keep: Sequence[str] = ()

    @property
    def name(self) -> str:
        return without_secrets(self.location)

    def __iter__(self) -> Iterator[Item]:
        read = self._parquet_items if self.name.lower().endswith(".parquet") else self._tar_items
        is_empty = True
        try:
            whole = self.location if is_location(self.location) else Path(self.location).absolute()
            with open_location(whole) as file:
                for item in read(file):
                    is_empty = False
                    yield item
            if is_empty:
                raise AudioError("it holds no audio or video.")
        except AudioError as error:
            message = f"{self.name}: {error}".replace(self.location, self.name)
            yield Item(self.name, self.name, self.options, error=message)

    def _parquet_items(self, file: IO[bytes]) -> Iterator[Item]:
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        audio, schema = _audio_columns(table.schema_arrow), table.schema_arrow
        wanted = set(map(column_behind, self.keep)).union(*_CELL_NAMES.values())
        columns = [name for name in schema.names if name in audio or name_column(name) in wanted]
        class_names = _class_names(schema)
        batches = table.iter_batches(_PARQUET_ROWS, columns=columns, use_threads=False)
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            sounds = {name: row.pop(name) or {} for name in audio}
            row |= {k: names.get(row[k], row[k]) for k, names in class_names.items() if k in row}
            for name, sound in sounds.items():
                place = f"{number}.{name}" if len(audio) > 1 else str(number)
                why = "the row holds no audio bytes. A path in a shard is never followed."
                yield self._item(place, (sound.get("path") or "", sound.get("bytes")), row, why)

    def _tar_items(self, file: IO[bytes]) -> Iterator[Item]:
        too_large = f"it is over the {LARGEST_MEMBER_BYTES >> 30} GiB of a member. Unpack it."
        for members in _samples(_tar_members(file)):
            key, cells = _sample_key(members[0][0]), dict[str, Any]()
            for name, content in members:
                with suppress(ValueError, TypeError):  # notes that cannot be read are no labels
                    cells |= dict(json.loads(content or "")) if name.endswith(".json") else {}
            for member in members:
                if not member[0].endswith(".json"):
                    yield self._item(member[0], member, {"id": key} | cells, too_large)

    def _item(self, place: str, member: Member, row: Mapping[str, Any], why_empty: str) -> Item:
        name, (file_name, content) = f"{self.name}#{place}", member
        cells = {name_column(str(k)): str(v) for k, v in row.items() if v not in (None, "")}
        fields: dict[str, Any] = {
            field: next((cells[name] for name in names if name in cells), None)
            for field, names in _CELL_NAMES.items()
        }
        fields["id"] = fields["id"] or file_name or name
        fields["columns"] = {x: cells.get(column_behind(x), "") for x in self.keep} or None
        source = io.BytesIO(content or b"")
        source.name = file_name  # its extension tells the format of headerless audio
        error = f"{name}: {why_empty}" if content is None else None
        return Item(name, source, self.options, fields, error)


def _audio_columns(schema: Any) -> list[str]:
    """Structs of `bytes` and `path`, unless the schema's own notes call them something else."""
    features = _features(schema)
    return [
        field.name
        for field in schema
        if {"bytes", "path"} <= {each.name for each in getattr(field.type, "fields", ())}
        and features.get(field.name, {}).get("_type", "Audio") in ("Audio", "Video")
    ]


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """A column of classes, such as FLEURS's `gender`, holds only their numbers."""
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in _features(schema).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _features(schema: Any) -> Any:
    notes = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return notes.get("info", {}).get("features", {})


class _WholeTarInfo(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tarfile: tarfile.TarFile) -> "_WholeTarInfo":
        try:
            return super().fromtarfile(tarfile)
        except _BROKEN_HEADERS:
            raise AudioError("it is cut short or damaged, or is not a tar file.") from None


_BROKEN_HEADERS = tuple(
    getattr(tarfile, f"{kind}HeaderError") for kind in ("Empty", "Truncated", "Invalid")
)


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=file, mode="r|*", tarinfo=_WholeTarInfo) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or memory would grow
            path = PurePosixPath(member.name)
            is_wanted = path.suffix.lower() in MEDIA_SUFFIXES or path.suffix == ".json"
            if member.isfile() and is_wanted and not path.name.startswith("."):
                fits = member.size <= LARGEST_MEMBER_BYTES
                content = archive.extractfile(member) if fits else None
                yield member.name, content.read() if content else None


def _samples(members: Iterator[Member]) -> Iterator[list[Member]]:
    """What came whole before any damage is still given."""
    sample: list[Member] = []
    try:
        for member in members:
            is_another = sample and _sample_key(member[0]) != _sample_key(sample[0][0])
            if is_another or len(sample) == _SAMPLE_MEMBERS:
                yield sample
                sample = []
            sample.append(member)
    except (AudioError, tarfile.TarError):
        yield from [sample] if sample else []
        raise
    yield from [sample] if sample else []


def _sample_key(name: str) -> str:
    """The members of a sample share their name up to the first dot of its last part."""
    folder, slash, base = name.rpartition("/")
    return folder + slash + base.partition(".")[0]
