"""Train the speech detector that `voxage.features.speech` runs."""
