"""The command that makes the two shipped networks: `python -m voxage.training.networks`."""
