"""Gaussian mixtures: EM, additive statistics, MAP, MLLR and supervectors."""
