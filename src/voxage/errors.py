"""The errors that voxage raises. Each message is a sentence that a user can act on."""


class VoxageError(Exception):
    """Base of every error that the input, not a bug, has caused."""


class UsageError(VoxageError, ValueError):
    """Arguments that are wrong whatever the data."""


class AudioError(VoxageError):
    """An input that cannot be read as sound."""


class CorpusError(VoxageError):
    """A corpus that cannot be read, or cannot support what was asked of it."""


class RecipeError(UsageError):
    """A recipe that cannot be read."""


class ModelError(VoxageError):
    """A model file that cannot be used."""
