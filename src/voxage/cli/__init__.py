"""The `voxage` command: parse, call the library, print."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from itertools import takewhile

from voxage.core.errors import UsageError
from voxage.core.parallel import ONE_THREAD

# Scripts run these once for each file, so a hundredth of a second counts.
_QUICK = ("predict", "segment", "embed")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Any file name can be printed, and CSV's own line ends are left alone.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    command, statuses = sys.argv[1] if sys.argv[1:] else None, list[object]()
    if command in _QUICK:
        atexit.register(_skip_teardown, statuses)  # the first to register runs last
        # They use one thread of BLAS, and its others would spin while the workers start.
        os.environ |= ONE_THREAD
        os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # Typer's would search every package for them
        if _looks_like_a_batch(sys.argv[2:]):
            from voxage.batch.idle import start_workers  # its own exit handler must come later

            with suppress(UsageError):  # the command will say it
                start_workers()
    gc.disable()  # searching imported modules for garbage would add a tenth to a short run
    from voxage.cli.commands import gather

    app = gather(command)
    gc.freeze()
    gc.enable()
    try:
        app(prog_name="voxage")
    except SystemExit as leaving:
        statuses.append(leaving.code)
        raise


def _looks_like_a_batch(arguments: list[str]) -> bool:
    """A guess, so that workers start while this process still imports. A wrong one does no harm."""
    names = list(takewhile(lambda each: not each.startswith("-"), arguments))
    is_listing = any(os.path.isdir(x) or x.endswith(".csv") for x in names[:1])  # noqa: PTH112
    needs_none = any(each.startswith(("--ray", "--help", "-h")) for each in arguments)
    return (is_listing or len(names) > 1) and not needs_none


def _skip_teardown(statuses: list[object]) -> None:
    """After a success, leave without freeing every module and session one by one."""
    if statuses == [0]:
        with suppress(OSError):
            for stream in filter(None, [sys.stdout, sys.stderr]):
                stream.flush()
            os._exit(0)
