"""One reader for each kind of table. Importing any of them imports PyArrow, which is slow."""
