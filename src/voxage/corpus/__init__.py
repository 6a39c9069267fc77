"""Labelled speech: manifests, their rows, and splitting them by speaker."""

from voxage.corpus.clips import Clip, Corpus
from voxage.corpus.manifest import MANIFEST_SUFFIXES, read_corpus

__all__ = ["MANIFEST_SUFFIXES", "Clip", "Corpus", "read_corpus"]
