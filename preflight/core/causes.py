"""The vocabulary of verdicts and causes: whose problem each is, and the usual fix."""

from __future__ import annotations

from typing import Literal, NamedTuple

Verdict = Literal["healthy", "error", "busy", "environment", "faulty"]

EXIT_CODES: dict[Verdict, int] = {
    "healthy": 0,
    "error": 1,
    "busy": 3,
    "environment": 4,
    "faulty": 5,
}
USAGE_EXIT_CODE = 2
WRAPPER_EXIT_BASE = 70  # added to our exit code when it wraps pytest or another program
BEFORE_COMMAND = "run: "  # the rest of such a fix is a shell command, which tables keep copyable


class Cause(NamedTuple):
    verdict: Verdict
    meaning: str
    fix: str
    temporary: bool = False  # it may end by itself: --wait applies, and no probe is tried
    blames_host: bool = True  # if False, it is no reason to keep jobs off the host that has it


HOW_TO_RESET = (
    "To reset an NVIDIA GPU, stop its processes and run `sudo nvidia-smi --gpu-reset -i N`, "
    "where N is its index in nvidia-smi."
)
_TICKET = "`preflight --level standard --bundle ticket.zip` collects the evidence."
_RETIRE = "Take the device out of service"
_KERNEL_LOG = "the kernel log (`sudo dmesg`)"

CAUSES: dict[str, Cause] = {
    "timeout": Cause(
        "error",
        "A call or the whole run took too long, and no hang was confirmed.",
        f"Run again. If this happens again, check the host's load (`uptime`) and {_KERNEL_LOG}.",
    ),
    "interrupted": Cause(
        "error",
        "The run was stopped before it ended.",
        "Run again, and let it finish.",
        blames_host=False,
    ),
    "internal": Cause(
        "error",
        "preflight's own code raised an exception.",
        "This is probably a bug in preflight. Please report it, and attach the file that "
        "`preflight --bundle bug.zip` writes.",
    ),
    "no-interpreter": Cause(
        "error",
        "There is no Python interpreter that can run the probes, for example in a frozen "
        "application.",
        "Install preflight in an ordinary Python, and run the `preflight` command from there.",
    ),
    "unreachable": Cause(
        "error",
        "A host could not be reached, gave no report, or stopped answering.",
        "Check that the host is up, that it can be reached, and that preflight is installed on it.",
    ),
    "node-drained": Cause(
        "error",
        "Slurm has drained the node, so `fleet --slurm` cannot run on it.",
        "To test the node before you resume it, use ssh instead of Slurm: `preflight fleet "
        "--nodes NAME`.",
    ),
    "bad-report": Cause(
        "error",
        "A file given to `fleet` is not a complete report.",
        "Write the report again on its host, with `preflight --report json=FILE`.",
        blames_host=False,
    ),
    "inconclusive": Cause(
        "error",
        "`cluster` or `compare` has too little evidence to blame a host or a device.",
        "Run again with more hosts, so that each can be paired with a working host.",
        blames_host=False,
    ),
    "command-failed": Cause(
        "error",
        "The command of `compare` fails, and not only on one device.",
        "Look for the cause in the job or in its environment. --keep DIR keeps each run's output.",
        blames_host=False,
    ),
    "not-deterministic": Cause(
        "error",
        "The command of `compare` gives different results from run to run, on several devices.",
        "Make the job deterministic, or compare only what should be the same each time.",
        blames_host=False,
    ),
    "not-checked": Cause(
        "error",
        "A device, or a part of it, could not be checked, so its health is unknown.",
        "Repair the monitoring library (NVML or DCMI), or run the probes of --level quick.",
    ),
    "driver-error": Cause(
        "error",
        "The driver returned an error that does not identify the problem.",
        "The error does not show whether the hardware or the software is the cause. Read "
        f"{_KERNEL_LOG}, and run again.",
    ),
    "script-error": Cause(
        "error",
        "A site's script could not be started, did not end in time, or gave an unknown exit code.",
        "Run the script by hand, and correct it or its entry in the configuration.",
    ),
    "device-occupied": Cause(
        "busy",
        "Another process holds the device or its memory.",
        "Stop the process that is using the device, choose another device, or pass --wait 2m.",
        temporary=True,
    ),
    "node-allocated": Cause(
        "busy",
        "Slurm has given the node to other jobs, so `fleet --slurm` cannot run on it.",
        "Run again when the node is idle, or pass --on-busy skip to skip such nodes.",
        blames_host=False,
    ),
    "out-of-memory": Cause(
        "busy",
        "A memory allocation failed.",
        "Free some memory on the device, choose another device, or pass --wait 2m.",
        temporary=True,
    ),
    "no-device": Cause(
        "environment",
        "A requested device is not visible.",
        "Give the job its devices (container flags, scheduler request, visibility variables), "
        "or pass --device cpu to check the CPU.",
    ),
    "no-permission": Cause(
        "environment",
        "This user may not use a device or a folder.",
        "Give this user read and write access to the device nodes in /dev.",
    ),
    "driver-missing": Cause(
        "environment",
        "No driver is loaded, or its library is missing.",
        "Install and load the driver. In a container, mount the driver from the host. If the "
        "host has no GPU or NPU, pass --device cpu.",
    ),
    "driver-mismatch": Cause(
        "environment",
        "The driver, its libraries and the toolkit are not compatible.",
        "The driver's libraries must match its kernel module. After a driver upgrade, reboot the "
        "host. In a container, use an image that is not newer than the host's driver.",
    ),
    "library-missing": Cause(
        "environment",
        "A library or an operator package is missing.",
        "Install the library, or add its folder to LD_LIBRARY_PATH.",
    ),
    "arch-unsupported": Cause(
        "environment",
        "The software has no code for this chip.",
        "Install a build that supports this chip.",
    ),
    "fabric-not-ready": Cause(
        "environment",
        "The NVSwitch fabric has not been set up.",
        "Run `sudo systemctl start nvidia-fabricmanager`, and wait until it has set up the "
        "fabric. Its version must be exactly the driver's version.",
        temporary=True,
    ),
    "init-failed": Cause(
        "environment",
        "The driver or the device did not start.",
        f"Read {_KERNEL_LOG} and the driver's own log, then reload the driver.",
    ),
    "forked-after-init": Cause(
        "environment",
        "A forked process used the driver that its parent had already initialised.",
        "Start child processes with `spawn`, or before the first device call.",
    ),
    "crash": Cause(
        "environment",
        "A native library crashed its process.",
        "Check that the driver and its libraries come from the same release. Look for "
        f"out-of-memory kills in {_KERNEL_LOG}.",
    ),
    "workdir-missing": Cause(
        "environment",
        "The working directory no longer exists.",
        "Change to a directory that exists. Something deleted this one while it was in use.",
    ),
    "disk-full": Cause(
        "environment",
        "A folder that the job writes to has too little free space.",
        "Free some space, or configure the job to use a larger volume. `df -h` shows the free "
        "space.",
    ),
    "path-unavailable": Cause(
        "environment",
        "A folder that the job needs is missing, or its file system does not respond.",
        "Mount the file system again. Check its file server, and the network connection to that "
        "server.",
    ),
    "network-port": Cause(
        "environment",
        "An RDMA port is down, slow or missing, so a job runs without it, or over TCP.",
        "Check the port's cable, its switch port and the subnet manager. `ibstat` shows the "
        "state of each port.",
    ),
    "network-fault": Cause(
        "environment",
        "The all-reduce fails or is slow on one host, although its partners work well with other "
        "hosts.",
        "Check this host's network: its cables and switch ports, their MTU, and its firewall.",
    ),
    "network-setup": Cause(
        "environment",
        "The all-reduce fails or is slow between all hosts, so no single host is the cause.",
        "Check what all hosts share: the choice of network interface, the firewall and the MTU.",
        blames_host=False,
    ),
    "shm-too-small": Cause(
        "environment",
        "Shared memory is too small for the job.",
        "Enlarge /dev/shm. In Docker, pass --shm-size. In Kubernetes, mount an emptyDir with "
        "`medium: Memory`.",
    ),
    "resource-limit": Cause(
        "environment",
        "A limit on open files, processes or virtual memory is too low.",
        "Raise that limit, with ulimit or in the settings of the service, container or job. "
        "`ulimit -a` shows the limits.",
    ),
    "check-unavailable": Cause(
        "environment",
        "A required check could not run.",
        "Do not request this check, or run it on a device that supports it.",
    ),
    "framework-failed": Cause(
        "environment",
        "The job's framework cannot use the device.",
        "Install a build of the framework that supports this device and its driver.",
    ),
    "script-failed": Cause(
        "environment",
        "A site's script has found a problem.",
        "Follow the site's instructions for that script.",
    ),
    "degraded": Cause(
        "environment",
        "The device works, but not as well as it should. This is only a warning.",
        "Compare the device with its peers, and check its cooling, power and links.",
    ),
    "changed": Cause(
        "environment",
        "Something differs from the last run in the history. This is only a warning.",
        "Nothing needs to be done if the change was planned.",
    ),
    "bad-history": Cause(
        "environment",
        "The history file cannot be read or written. This is only a warning.",
        "Repair the file's folder, or move a damaged file away to start a new history.",
    ),
    "hardware-alarm": Cause(
        "faulty",
        "The device's own monitor has raised an alarm.",
        f"{_RETIRE}, and look up the alarm's code in the vendor's manual.",
    ),
    "device-lost": Cause(
        "faulty",
        "The device has stopped responding to its driver.",
        f"{_RETIRE}. Reset it or reboot the host, and check again. {HOW_TO_RESET}",
    ),
    "memory-fault": Cause(
        "faulty",
        "The device's memory lost or changed data.",
        f"{_RETIRE}, and ask the vendor to test or replace the card. {_TICKET}",
    ),
    "link-fault": Cause(
        "faulty",
        "A link between devices failed.",
        f"{_RETIRE}, and check its links, cables and switches.",
    ),
    "kernel-fault": Cause(
        "faulty",
        "A kernel raised a hardware exception.",
        f"{_RETIRE}, and read {_KERNEL_LOG} to find the source of the fault.",
    ),
    "wrong-result": Cause(
        "faulty",
        "A computation gave the wrong answer.",
        f"{_RETIRE}, and ask the vendor to test or replace the card. {_TICKET}",
    ),
    "job-fails": Cause(
        "faulty",
        "A command fails on this device and passes on its peers. This happens too often to be "
        "chance.",
        f"{_RETIRE}, and ask the vendor to test or replace the card. {_TICKET}",
    ),
    "script-found-fault": Cause(
        "faulty",
        "A site's script says that the device is faulty.",
        f"{_RETIRE}, and follow the site's instructions for that script.",
    ),
    "hang": Cause(
        "faulty",
        "A driver call hung twice on an idle device, or its process could not be killed. Or the "
        "command of `compare` hangs on only this device.",
        f"{_RETIRE}. Reset it or reboot the host, and check again. {HOW_TO_RESET}",
    ),
}
