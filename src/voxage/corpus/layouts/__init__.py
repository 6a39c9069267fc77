"""One reader for each layout that corpora are published in."""
