"""Check that the working directory exists and is readable.

If it was deleted, vendor runtimes fail with errors that do not mention it.
"""

import contextlib
import os

from preflight.core.finding import Finding, failed, passed
from preflight.core.options import Options
from preflight.process.watchdog import guard


def run(options: Options) -> Finding:
    path = "the working directory"
    with contextlib.suppress(OSError):
        path += " " + os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
    try:
        with guard("reading the working directory", on_device=False):
            here = os.getcwd()
            with os.scandir(".") as entries:
                next(entries, None)
    except PermissionError:
        fix = "Run from a directory that this user can read."
        return failed("no-permission", f"{path} cannot be read by this user", fix)
    except FileNotFoundError:
        return failed("workdir-missing", f"{path} has been deleted")
    except OSError as error:
        fix = "Mount its file system again, or change to another directory."
        return failed("workdir-missing", f"{path} cannot be read: {error.strerror}", fix)
    return passed(f"{path} is readable", path=here)
