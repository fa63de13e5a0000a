"""The host: its folders, memory and libraries, as libc, shells and schedulers report on them."""

from typing import Any

from preflight.logs import extractors
from preflight.logs.fixes import HOST
from preflight.logs.signature import Maker, Role

_any, _host = Maker(None), Maker(HOST)

_NO_ROOM = "{No space left on device|Errno 28}"
_HOST_MEMORY: dict[str, Any] = {
    "summary": "The host ran out of memory. This is not about device memory.",
    "fix": "Give the job more host memory, or use fewer workers or a smaller batch.",
}

SIGNATURES = (
    _any.fault(
        "workdir-missing",
        "getcwd: cannot access parent directories",
        "error retrieving current directory",
        "getcwd{| failed| error}: {No such file|Stale file handle|failed}",
        "os.getcwd() ~ {FileNotFoundError|OSError}",
        "{Unable to read|cannot get|could not get|failed to get} current working directory",
        "{cannot|could not|failed to} {determine|locate} {current|{|current }working} directory",
        "current working directory {does not exist|was deleted|no longer exists|has been deleted}",
        "The folder you are executing pip from can no longer be found",
        "no such file or directory, uv_cwd",
        "getwd: no such file",
        # Slurm goes on in /tmp, which harms only a job that uses relative paths.
        "couldn't chdir to * going to /tmp instead ^ {can't open file|execve()|command not found}",
        "with working directory * No such file or directory",
    ),
    _any.fault(
        "shm-too-small",
        f"/dev/shm * {_NO_ROOM}",
        f"{_NO_ROOM} ~ {{/dev/shm|/psm_}}",
        f"{{SemLock|shm_open|shared memory}} * {_NO_ROOM}",
        "insufficient shared memory (shm",
        "workers are out of shared memory",
        "DataLoader worker ~ is killed by signal: Bus error",
        "unable to {write to|resize} file </torch_",
        "Error while creating shared memory segment",
        "failed to extend /dev/shm",
        "{not enough|insufficient} {space|free space|memory} {in|on} /dev/shm",
        "/dev/shm has only # bytes available",
    ),
    _any.fault(
        "disk-full",
        "No space left on device",
        "Errno {28|122}",
        "ENOSPC",
        "Disk quota exceeded",
        "{not enough|Not enough free} {space on the disk|disk space}",
        "database or disk is full",
        "The node was low on resource: ephemeral-storage",
        "ephemeral local storage usage exceeds",
    ),
    _any.fault(
        "no-permission",
        "CapEff: 0000000000000000 ^ crw-rw---- # * /dev/{davinci|nvidia|kfd}",
        headline="The process has no capabilities, and the device nodes belong to another user.",
        fix="Run the job as the owner of the device nodes, or add its user to their group.",
        is_hint=True,
    ),
    _any.symptom("disk-full", "PytorchStreamWriter failed writing file"),
    _any.sign(
        Role.HARMLESS,
        "ENOSPC: System limit for number of file watchers",
        "Errno 28] inotify",
        "libgomp: while loading * cannot open shared object file",
        # NVIDIA's installer looks for these, and its log is part of every bug report.
        "lib{GL|EGL|OpenGL|GLdispatch|GLX|GLESv#}.so * cannot open shared object file ^ libglvnd",
    ),
    _host.fault(
        "out-of-memory",
        "Out of memory: {Kill|Killed} process",
        "invoked oom-killer",
        "{task|tasks} #: Out Of Memory",
        "Exceeded {job|step} memory limit",
        "Detected # oom-kill event",
        "{Reason|reason is|status}: OOMKilled",
        "OOMKilled: true",
        "TERM_MEMLIMIT",
        "PBS: job killed: {mem|vmem}",
        **_HOST_MEMORY,
        ending="signal",
    ),
    _host.fault(
        "out-of-memory",
        "killed due to memory pressure",
        "The paging file is too small",
        "MemoryError:",
        "DefaultCPUAllocator: {can't allocate memory|not enough memory}",
        "killed due to the node running low on memory",
        "Errno 12] Cannot allocate memory",
        "Unable to allocate ~ for an array with shape",
        "DataLoader worker ~ is killed by signal: Killed",
        **_HOST_MEMORY,
    ),
    _any.fault(
        "library-missing",
        "cannot open shared object file",
        "error while loading shared libraries",
        "{ImportError|OSError}: lib ~ .so",
        "DLL load failed",
        "version `{GLIBC|GLIBCXX|CXXABI}_#' not found",
    ),
    _any.fault(
        "library-missing",
        "cannot read file data",
        "so ~ {file too short|invalid ELF header}",
        "failed to map segment from shared object",
        headline=extractors.UNREADABLE,
        fix=extractors.FIX_UNREADABLE,
    ),
    _host.symptom(
        "out-of-memory",
        "what(): std::bad_alloc",
        summary="The host ran out of memory. This is not about device memory.",
        fix="Give the job more host memory, and check the size that it asked for.",
    ),
    _host.symptom(
        "unreachable",
        "{JOB|STEP} # ON ~ CANCELLED AT # ~ DUE TO NODE FAILURE",
        "DUE TO NODE FAILURE",
        "srun: error: Node failure on",
        "has been marked dead because",
        "NodeDiedError",
        "The self-hosted runner * lost communication with the server",
        headline="A host of the job has failed, or has stopped answering.",
        fix="Run the job again without that host. Its kernel log or its console may say why.",
        command="",
        ending="node-failure",
    ),
    _host.fault(
        "resource-limit",
        "Too many open files",
        "RuntimeError: {received 0 items of ancdata|can't start new thread}",
        "{pthread_create|Thread creation|fork: retry} ~ Resource temporarily unavailable",
    ),
    _host.symptom(
        "path-unavailable",
        "Errno {116|107} {Stale file handle|Transport endpoint is not connected}",
        "Errno 5] Input/output error",
        "Errno 108 Cannot send after transport endpoint shutdown",
    ),
    _host.symptom(
        "crash",
        "Fatal Python error: Segmentation fault",
        "Segmentation fault {(core dumped|is detected by the operating system}",
        "{Signal 11|signal} {(SIGSEGV) received|SIGSEGV}",
        "{line #: #|task #:|tasks #:} Segmentation fault",
        "exited on signal 11",
        "{Caught error|Signal}: Segmentation fault",
        "{free(): invalid pointer|double free or corruption|malloc(): corrupted}",
        "{corrupted size vs. prev_size|corrupted double-linked list|munmap_chunk(): invalid}",
        "{Segfault encountered|Caught signal 11 (Segmentation fault}",
        fix="Run the job with `python -X faulthandler` or gdb, to see which native library "
        "crashed. Check that this library was built for this framework and driver.",
        owner="job",
        ending="signal",
    ),
    _host.symptom(
        "library-missing",
        "{ImportError|OSError|symbol lookup error}: * undefined symbol",
        fix="A library was built against a different version of one of its dependencies. Install "
        "compatible versions, or rebuild the library.",
    ),
)
