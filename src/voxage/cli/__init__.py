"""The `voxage` command: parse, call the library, print."""

from voxage.cli.app import main

__all__ = ["main"]
