"""Recipes, fitting, calibration, fusion, priors, and model files."""
