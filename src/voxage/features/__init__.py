"""Samples to frames: speech detection, spectra, pitch, formants, syllables, functionals."""
