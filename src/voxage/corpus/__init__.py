"""Labelled speech: manifests, the layouts of published corpora, and splitting by speaker."""

from voxage.corpus.clips import Clip, Corpus
from voxage.corpus.reading import CorpusLike, as_corpus, is_corpus, read_corpus
from voxage.corpus.table import name_column

__all__ = ["Clip", "Corpus", "CorpusLike", "as_corpus", "is_corpus", "name_column", "read_corpus"]
