"""The simulated hosts on which the guides run. Each public method is a `setup` note."""

import contextlib
import getpass
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
import zlib
from pathlib import Path

from tests.fakes import clock
from tests.fakes.build import HERE, ROOT
from tests.fakes.machine import COMMAND, GIB, Machine
from tests.netns import script
from tests.support import until

# The options come first, then the host, and then the command.
_SSH = """
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
PATH="${0%/*}/../$host/bin:$PATH" exec sh -c "$*"
"""
_ON_SECOND_GPU = 'import os\nis_bad = os.environ["CUDA_VISIBLE_DEVICES"] in ("1", "GPU-{}")\n'


def named(machine, name, page):
    """Give the host a name, and its cards the same identity in every run of this page."""
    seed = f"{page} {name}"
    machine.env.update(PREFLIGHT_HOST_NAME=name)
    machine.kernel_says("Linux version 6.8")
    for index in range(int(machine.get("cuda", "count"))):
        address = f"{zlib.crc32(seed.encode()) % 0xFFFF:04x}:{0x1A + index:02x}:00.0"
        identity = uuid.uuid5(uuid.NAMESPACE_DNS, f"{seed} {index}")
        machine.set(f"cuda:{index}", uuid=identity, pci=address)
    return machine


def install(machine, folder):
    """Put a `preflight` there that runs on this machine, with small work at `standard`."""
    folder.mkdir(exist_ok=True)
    variables = machine.environment(PATH=os.defpath)
    del variables["PATH"]
    line = shlex.join(["env", *(f"{name}={value}" for name, value in variables.items())])
    small = 'case "$*" in *standard* | *deep*) export PREFLIGHT_MEMORY=64MiB ;; esac'
    script(
        folder / "preflight", f'{small}\nexec {line} {shlex.join(clock.full_size())} preflight "$@"'
    )


class SimulatedSite(contextlib.ExitStack):
    def __init__(self, page, folder, libraries):
        super().__init__()
        self._page, self._folder, self._libraries = page, folder, libraries
        self._hosts = 0
        # As long as the name that the manual shows for it, so that lines wrap in the same places.
        self._work = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="", dir="/tmp")))
        (folder / "bin").mkdir()
        script(folder / "bin/ssh", _SSH)
        (self._work / "venv/bin").mkdir(parents=True)
        script(self._work / "venv/bin/python", f'exec {sys.executable} "$@"')
        self.no_gpu()

    def write(self, name, content):
        (self._work / name).write_text(content)

    def run(self, commands):
        install(self._machine, self._folder / "bin")
        folders = (self._folder / "bin", self._work / "venv/bin", os.path.dirname(COMMAND))
        path = ":".join(map(str, (*folders, os.defpath)))
        run = self._machine.execute("sh", "-ec", commands, seconds=900, PATH=path)
        particular_to_this_host = {
            str(self._work): "/home/ci/work",
            sys.executable: "/home/ci/work/venv/bin/python",
            f"{self._libraries}/cuda": "/usr/lib/x86_64-linux-gnu",
            platform.release(): "6.8.0",
            f"({getpass.getuser()},": "(ci,",
        }
        for real, shown in particular_to_this_host.items():
            run.out = run.out.replace(real, shown)
        return run.code, run.out

    def _new_host(self, count, sms=4, **settings):
        """Start again with healthy cards. The working directory stays."""
        self._hosts += 1
        machine = Machine(self._folder / f"host-{self._hosts}", self._libraries)
        machine.cwd = self._work
        if count:
            named(machine.nvidia(count, sms=sms, **settings), "gpu07", self._page)
        self._machine = machine
        return machine

    def no_gpu(self):
        self._new_host(0)

    def two_gpus(self):
        self._new_host(2)

    def four_gpus(self):
        self._new_host(4)

    def second_gpu_is_faulty(self):
        self._machine.set("cuda:1", wrong="pf_gelu_sum", wrong_size=47)

    def second_gpu_is_occupied(self):
        self._machine.set("cuda:1", holders=[48213, 70 * GIB], **{"process.48213": "python"})

    def another_job_holds_a_gpu(self):
        waits = ("run", "--count", 1, "--", "sh", "-c", "touch started; read -r _ || true")
        self._job = self.enter_context(self._machine.start(*waits, stdin=subprocess.PIPE))
        until((self._work / "started").exists)

    def that_job_ends(self):
        self._job.communicate()

    def one_bad_sm(self):
        self._new_host(2, sms=132).set("cuda:1", bad_sm=37, bad_kernel="pf_chain_fp32")

    def one_slow_gpu(self):
        self._new_host(2, sms=132).set("cuda:1", half_gflop_per_s=231_000, sm_mhz=600)

    def old_and_new_hosts(self):
        for name in ("gpu01", "gpu02", "new01", "new02"):
            machine = Machine(self._folder / name, self._libraries).nvidia(2, sms=4)
            if name.startswith("new"):
                machine.set("cuda", half_gflop_per_s=480_000)
            install(named(machine, name, self._page), machine.folder / "bin")

    def torch_without_cuda(self):
        self._machine.env.update(PYTHONPATH=str(HERE / "frameworks"), TORCH_FAULT="cpu build")

    def driver_was_upgraded(self):
        self._new_host(2, on={"cuInit": "error 803"})

    def job_fails_on_second_gpu(self):
        start = _ON_SECOND_GPU.format(self._machine.get("cuda:1", "uuid"))
        self.write("test_reduce.py", start + 'raise SystemExit("sum differs" if is_bad else 0)\n')
        self.write("train.py", start + 'print("step 20, loss", "nan" if is_bad else "0.5132")\n')

    def logs_of_failed_jobs(self):
        logs = self._work / "logs"
        shutil.copytree(ROOT / "tests/data/log-folders/ib", logs / "88123")
        shutil.copytree(ROOT / "tests/data/log-folders/pyexc", logs / "pyexc")
        (logs / "88200").mkdir()
        for path in (logs / "pyexc").iterdir():
            path.rename(logs / "88200" / path.name.replace("88123", "88200"))

    def one_rdma_port_is_down(self):
        for index in range(4):
            self._machine.rdma_card(index, "1: DOWN" if index == 2 else "4: ACTIVE")

    def two_npus(self):
        self.no_gpu()
        self._machine.ascend(2).env.update(PREFLIGHT_HOST_NAME="npu07")
