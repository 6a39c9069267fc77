"""Labelled speech: manifests, their rows, and splitting them by speaker."""

from voxage.corpus.clips import Clip, Corpus
from voxage.corpus.manifest import CorpusLike, as_corpus, is_corpus, read_corpus

__all__ = ["Clip", "Corpus", "CorpusLike", "as_corpus", "is_corpus", "read_corpus"]
