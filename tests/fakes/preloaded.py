"""Runs the cases of a table from one process that has imported preflight once.

Most of the cost of a short run is the start of Python and its imports. The process forks for
each case, because a driver keeps its state until its process ends. The real entry point, workers
and back ends run in that fork.
"""

import atexit
import contextlib
import functools
import importlib
import json
import mmap
import os
import pkgutil
import re
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The loader, glibc and Python read these only when a program starts.
START_VARIABLES = ("LD_", "MALLOC_", "GLIBC_", "PYTHON", "LANG", "LC_")
_LIBRARIES = ("numpy.random", "pynvml", "tabulate", "typer")
_NOT_NEEDED = re.compile(r"__main__|pytest_|\.frameworks\.|\.logs|libpreflight")


@functools.cache
def _server(variables):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = {**dict(variables), "OPENBLAS_NUM_THREADS": "1"}  # threads would not survive a fork
    start = f"import runpy; runpy.run_path({__file__!r})['serve']()"
    process = subprocess.Popen([sys.executable, "-c", start], env=env, cwd="/", **pipes)
    atexit.register(process.communicate)
    return process


def run(start_variables, **case):
    """Run a case in the process for these variables. `_run_case` has the arguments."""
    server = _server(tuple(sorted(start_variables.items())))
    print(json.dumps(case, default=str), file=server.stdin, flush=True)
    return subprocess.CompletedProcess((), *json.loads(server.stdout.readline()))


def _run_case(script, argv, env, cwd, marker, seconds):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = argv
    signal.alarm(seconds)
    # /proc/PID/environ does not show the new variables. A mapped file marks the process instead.
    Path(marker).write_text("marker")
    with open(marker) as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    with mapping:
        exec(script, {})


def _fork(case):
    pipes = [os.pipe(), os.pipe()]
    if (pid := os.fork()) == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number, (_, write_end) in enumerate(pipes, 1):
                os.dup2(write_end, number)
            os.closerange(3, 256)
            _run_case(**case)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    with contextlib.ExitStack() as stack:
        readers = []
        for read_end, write_end in pipes:
            os.close(write_end)
            readers.append(stack.enter_context(open(read_end)))
        with ThreadPoolExecutor(2) as threads:
            out, err = threads.map(lambda reader: reader.read(), readers)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), out, err


def serve():
    sys.path.remove("")
    import preflight
    from preflight.process import forking_launcher

    ours = [module.name for module in pkgutil.walk_packages(preflight.__path__, "preflight.")]
    for name in (*_LIBRARIES, *(name for name in ours if not _NOT_NEEDED.search(name))):
        importlib.import_module(name)
    # The command does not fork a process that has imported NumPy, since that may have threads.
    forking_launcher.start = forking_launcher.ForkingLauncher
    for line in sys.stdin:
        print(json.dumps(_fork(json.loads(line))), flush=True)
