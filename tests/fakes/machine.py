"""A simulated machine: simulated drivers on the loader's path, and the installed command."""

import json
import os
import platform
import re
import secrets
import subprocess
import sys
import sysconfig
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from tests.fakes import amdgpu, preloaded
from tests.fakes.finished_run import Run
from tests.support import assert_declared

GIB = 1 << 30
MIB = 1 << 20
COMMAND = str(Path(sysconfig.get_path("scripts"), "preflight"))
HOST_PID_NAMESPACE = "pid:[4026531836]"
# glibc then overwrites memory as it is freed, so that a read of it shows.
HEAP_POISON = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
# Only the time in which a worker sleeps counts, so a slow processor never causes a time-out.
_SHORT_DEADLINES = """
import contextvars
from preflight.core import limits
from preflight.process import stopwatch
seconds = {"deadline.call": 2, "deadline.start": 4, "deadline.kill": 2, "deadline.lock": 2}
limits.changed = contextvars.ContextVar("limits", default=seconds)
usable = stopwatch.Stopwatch._usable
stopwatch.Stopwatch._usable = lambda self, threads, step: (
    0 if any(thread.state == "R" for thread in threads) else usable(self, threads, step)
)
"""
_LATE_TIMEOUT = """
import pathlib, time
from preflight.process.run_context import RunContext
elapsed = RunContext.elapsed
def since_the_calls(self):
    log = pathlib.Path({log!r})
    if not (log.exists() and all(call in log.read_text() for call in {calls!r})):
        self.started = time.monotonic()
    return elapsed(self)
RunContext.elapsed = since_the_calls
"""
_MAIN = "from preflight.cli.main import main; main()"
_MAX_SECONDS = 150


class Call(NamedTuple):
    pid: int
    card: str
    name: str


class Machine:
    def __init__(self, folder, libraries, preload=False):
        """With `preload`, `run` and `command` do not start Python again. See preloaded.py."""
        self.folder = Path(folder)
        self.preload = preload
        self.cann = None
        self.libraries = libraries
        self.settings = {}
        self.path = []
        self.cwd = self.folder / "work"
        for name in ("contexts", "work", "home", "tmp", "root/dev"):
            (self.folder / name).mkdir(parents=True)
        self.env = {
            "PATH": os.defpath,
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            "LANG": "C.UTF-8",
            "STANDIN_DIR": str(self.folder),
            "LD_PRELOAD": str(libraries / "root/libroot.so"),
            **(HEAP_POISON if os.environ.get("POISON_HEAP") else {}),
        }
        self.link("/proc/self/ns/pid", HOST_PID_NAMESPACE)
        self.set("cuda")

    def _place(self, path):
        target = self.folder / "root" / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def file(self, path, content=""):
        """Put a file where the product will see it at an absolute path."""
        target = self._place(path)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return target

    def link(self, path, to):
        self._place(path).unlink(missing_ok=True)
        self._place(path).symlink_to(to)

    def remove(self, pattern):
        for path in (self.folder / "root").glob(pattern.lstrip("/")):
            path.unlink()

    def pci_function(self, address, vendor="0x10de", kind="0x030200", driver=None, model="0x2330"):
        self.file(f"/sys/bus/pci/devices/{address}/device", f"{model}\n")
        self.file(f"/sys/bus/pci/devices/{address}/vendor", f"{vendor}\n")
        self.file(f"/sys/bus/pci/devices/{address}/class", f"{kind}\n")
        if driver:
            self.link(
                f"/sys/bus/pci/devices/{address}/driver", f"../../../bus/pci/drivers/{driver}"
            )

    def kernel_says(self, *lines, age=0):
        """Add records to /dev/kmsg. `{cuda:1}` stands for that card's PCI address."""
        with self._place("/dev/kmsg").open("a") as ring:
            for line in lines:
                line = re.sub(r"\{(cuda:\d+)\}", lambda card: self.get(card[1], "pci")[:-2], line)
                line = re.sub(r"\{(amd:\d+)\}", lambda card: self.get(card[1], "pci"), line)
                ring.write(
                    f"4,99,{int(1e6 * max(time.monotonic() - age, 0))},-;{line}\n SUBSYSTEM=pci\n"
                )
        return self

    def on_the_bus(self, vendor):
        """Put each of the vendor's cards on the PCI bus, with its driver."""
        ids = {
            "cuda": ("0x10de", "0x030200", "nvidia"),
            "ascend": ("0x19e5", "0x120000", "devdrv", "0xd802"),
        }
        for index in range(int(self.get(vendor, "count"))):
            self.pci_function(self.get(f"{vendor}:{index}", "pci"), *ids[vendor])
        return self

    def with_visible_path(self, *links, node=0, cpu=None):
        """Show the bridges above the cards, each as (GT/s, lanes), and their NUMA node."""
        for index in range(int(self.get("cuda", "count"))):
            address, folder = self.get(f"cuda:{index}", "pci"), "/sys/bus/pci/tree"
            for speed, width in reversed(links):
                folder += f"/port{index}"
                self.file(f"{folder}/vendor", "0x8086\n")
                self.file(f"{folder}/max_link_speed", f"{speed:.1f} GT/s PCIe\n")
                self.file(f"{folder}/max_link_width", f"{width}\n")
            self.file(f"{folder}/card/numa_node", f"{node}\n")
            cpus = ",".join(map(str, os.sched_getaffinity(0)))
            self.file(f"{folder}/card/local_cpulist", f"{cpus if cpu is None else cpu}\n")
            self.link(f"/sys/bus/pci/devices/{address}", f"../{folder.partition('pci/')[2]}/card")
        return self

    def in_container(self):
        self.link("/proc/self/ns/pid", "pid:[4026532999]")
        return self

    def set(self, scope, on=None, **settings):
        """The scope is `cuda`, or `cuda:3` by the card's index on the host. See machine.h."""
        settings.update({f"on.{call}": fault for call, fault in (on or {}).items()})
        for key, value in settings.items():
            text = " ".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
            self.settings[f"{scope.replace(':', '.')}.{key}"] = text.replace("\n", "\\n")
        fresh = self.folder / "settings.new"
        fresh.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))
        fresh.replace(self.folder / "settings")
        return self

    def get(self, scope, key):
        return self.settings[f"{scope.replace(':', '.')}.{key}"]

    def _cards(self, vendor, count, node, shared_nodes):
        # Unique, since the locks that they name are shared by every test on the host.
        domain = secrets.randbelow(0xFFFF)
        for index in range(count):
            pci = f"{domain:04x}:{0x1A + index:02x}:00.0"
            self.set(f"{vendor}:{index}", uuid=uuid.uuid4(), pci=pci)
            self.file(f"/dev/{node}{index}")
        for name in shared_nodes if count else ():
            self.file(f"/dev/{name}")
        self.set(vendor, count=count)

    def nvidia(self, count=1, nvml="nvml", curand=True, cublas=True, **settings):
        self._cards("cuda", count, "nvidia", ("nvidiactl", "nvidia-uvm"))
        if count:
            self.file("/sys/module/nvidia/version", "570.86.15\n")
        names = ("cuda", nvml, curand and "curand", cublas and "cublas")
        self.path += [self.libraries / name for name in names if name]
        return self.set("cuda", **settings)

    def ascend(self, count=1, cann="8.5", dcmi=True, driver="driver", sourced=True, **settings):
        self._cards("ascend", count, "davinci", ("davinci_manager", "devmm_svm", "hisi_hdc"))
        self.cann = self._install_cann(cann)
        self.path += [self.libraries / name for name in (driver, dcmi and "dcmi") if name]
        if sourced:
            self.path.append(self.cann / "lib64")
            self.env.update(ASCEND_HOME_PATH=str(self.cann), ASCEND_OPP_PATH=f"{self.cann}/opp")
        return self.set("ascend", **settings)

    def amd(self, count=1, model="MI300X", partitions=1, rocm=True, sms=4, **settings):
        """Call it again to add cards of another model. `sms` is the number of compute units."""
        amdgpu.add_cards(self, count, model, partitions)
        if rocm and self.libraries / "rocm" not in self.path:
            self.path.append(self.libraries / "rocm")
        return self.set("amd", sms=sms, **settings)

    def _install_cann(self, release):
        arch = f"{platform.machine()}-linux"
        kernels = "opp/built-in/op_impl/ai_core/tbe/kernel/config/ascend910b"
        layout, files = {
            "8.1": (
                "ascend-toolkit/latest",
                {
                    f"{arch}/ascend_toolkit_install.info": "version=8.1.RC1\n",
                    f"{kernels}/binary_info_config.json": "{}",
                },
            ),
            "8.5": (
                "cann",
                {
                    "share/info/runtime/version.info": "Version=8.5.0\nversion_dir=cann\n",
                    f"{kernels}/ops_math/binary_info_config.json": "{}",
                },
            ),
        }[release]
        root = self.folder / "home/Ascend" / layout
        (root / arch / "lib64").mkdir(parents=True)
        (root / "lib64").symlink_to(f"{arch}/lib64")
        for library in (self.libraries / f"cann-{release}/lib64").iterdir():
            (root / "lib64" / library.name).symlink_to(library)
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content)
        return root

    def install_operators(self, family):
        folder = self.cann / "opp/built-in/op_impl/ai_core/tbe/kernel/config" / family
        folder.mkdir(exist_ok=True)
        (folder / "binary_info_config.json").write_text("{}")

    def rdma_card(self, index, state="4: ACTIVE", link_downed="255", has_node=True):
        card = f"/sys/class/infiniband/mlx5_{index}"
        files = {
            "board_id": "MT_0000000838",
            "ports/1/state": state,
            "ports/1/phys_state": "5: LinkUp",
            "ports/1/rate": "400 Gb/sec (4X NDR)",
            "ports/1/link_layer": "InfiniBand",
            "ports/1/counters/link_downed": link_downed,
        }
        for name, content in files.items():
            self.file(f"{card}/{name}", f"{content}\n")
        self.file(f"/sys/class/infiniband_verbs/uverbs{index}/ibdev", f"mlx5_{index}\n")
        if has_node:
            self.file(f"/dev/infiniband/uverbs{index}")
        self.file("/proc/self/status", "CapEff:\t0000000000004000\n")  # it may lock any memory

    def opencl(self, count=1):
        """Not a simulated driver: the real PoCL, with a cache that every test shares."""
        cache = self.libraries.parent.with_name("pocl")
        self.env.update(POCL_DEVICES=" ".join(["pthread"] * count), POCL_CACHE_DIR=str(cache))
        return self

    def add(self, vendor, count=1, **settings):
        return {"cuda": self.nvidia, "ascend": self.ascend, "amd": self.amd}[vendor](
            count, **settings
        )

    def environment(self, **more):
        path = {"LD_LIBRARY_PATH": ":".join(map(str, self.path))} if self.path else {}
        return {**self.env, **path, **more}

    def _script(self, short_deadlines, timeout_after):
        late = _LATE_TIMEOUT.format(log=str(self.folder / "calls"), calls=timeout_after)
        return (
            (_SHORT_DEADLINES if short_deadlines else "") + (late if timeout_after else "") + _MAIN
        )

    def start(
        self, *arguments, env=None, short_deadlines=False, timeout_after=(), through=(), **popen
    ):
        """Start the command.

        With `short_deadlines`, deadlines are seconds, so that a test of a hang is quick.
        With `timeout_after`, as in ["cuda:1 cuInit"], `--timeout` starts after those calls.
        """
        script = self._script(short_deadlines, timeout_after)
        command = [COMMAND] if script == _MAIN else [sys.executable, "-c", script]
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.cwd, **popen}
        line = [*through, *command, *map(str, arguments)]
        return subprocess.Popen(line, env=self.environment(**env or {}), text=True, **popen)

    def _run_installed(self, *arguments, **more):
        with self.start(*arguments, **more) as process:
            try:
                out, err = process.communicate(timeout=_MAX_SECONDS)
            finally:
                process.kill()
        return subprocess.CompletedProcess((), process.returncode, out, err)

    def _run_preloaded(
        self, *arguments, env=None, short_deadlines=False, timeout_after=(), **popen
    ):
        """Return None if the case needs a process that was started for it."""
        env = self.environment(**env or {})
        start = {name: env[name] for name in env if name.startswith(preloaded.START_VARIABLES)}
        if self.cann and "LD_LIBRARY_PATH" in start:  # preflight opens CANN by its full path
            start["LD_LIBRARY_PATH"] = start["LD_LIBRARY_PATH"].replace(f":{self.cann}/lib64", "")
        if not self.preload or popen or any(str(self.folder) in each for each in start.values()):
            return None
        return preloaded.run(
            start,
            script=self._script(short_deadlines, timeout_after),
            argv=[COMMAND, *map(str, arguments)],
            env=env,
            cwd=self.cwd,
            marker=self.folder / "marker",
            seconds=_MAX_SECONDS,
        )

    def command(self, *arguments, **more):
        """Run any subcommand."""
        done = self._run_preloaded(*arguments, **more) or self._run_installed(*arguments, **more)
        assert "Traceback" not in done.stderr, done.stderr
        return Run(done)

    def run(self, *arguments, **more):
        """Run the main job, keeping both its table and its JSON."""
        stored = self.folder / f"report-{secrets.token_hex(4)}.json"
        end = arguments.index("--") if "--" in arguments else len(arguments)
        run = self.command(*arguments[:end], "--report", f"json={stored}", *arguments[end:], **more)
        if stored.exists():
            run.report = json.loads(stored.read_text(), parse_constant=_refuse)
            if "devices" in run.report:
                assert_declared(run.report)
        return run

    def python(self, script, **more):
        return self.execute(sys.executable, "-c", script, **more)

    def execute(self, *line, seconds=_MAX_SECONDS, **env):
        """Run any other program."""
        options = {"cwd": self.cwd, "capture_output": True, "text": True, "timeout": seconds}
        return Run(subprocess.run(line, env=self.environment(**env), **options))

    def calls(self, card=None):
        log = self.folder / "calls"
        rows = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [Call(int(pid), who, name) for pid, who, name in rows if card in (None, who)]

    def called(self, card=None):
        return {call.name for call in self.calls(card)}

    def resume(self):
        """Let every call with the fault `wait` return."""
        (self.folder / "resume").touch()

    def litter(self):
        return [path for name in ("work", "tmp") for path in (self.folder / name).iterdir()]

    def survivors(self):
        """The running processes that were started on this machine."""
        found = []
        signs = {"environ": f"STANDIN_DIR={self.folder}\0", "maps": f"{self.folder}/marker\n"}
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if any(signs[name].encode() in (process / name).read_bytes() for name in signs):
                    found.append(int(process.name))
            except OSError:
                continue
        return found


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
