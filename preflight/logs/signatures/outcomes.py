"""How test runners, launchers, CI systems, Python and preflight report success or failure."""

import re

from preflight.logs import extractors
from preflight.logs.signature import Maker, Role

sign = Maker(None).sign

SIGNATURES = (
    sign(
        Role.FAULT,
        "{FAIL|ERR} {cuda:#|ascend:#|opencl:#|cpu:#|host}",
        "{FAIL|ERR} * cluster: {unreachable|network|wrong-result|inconclusive}",
        "FAIL ~ {init|ecc|xid|health|memory-repair|lost-devices}: {memory-fault|device-lost}",
        "FAIL ~ {init|gemm|matmul|fused-reduce|compute-units}: wrong-result",
        reader=extractors.own_table,
    ),
    sign(Role.EXCUSE, "Training {completed|finished|complete}"),
    sign(
        Role.PROCESS,
        "srun: error: * task",
        "rank : # (local_rank: #",
        "Test command:",
        "called MPI_Abort(MPI_COMM_WORLD, #) - process #",
        "noticed that process rank # with PID",
        "Process # terminated with {the following|signal|exit code}",
        "Traceback (most recent call last)",
        "terminate called after throwing",
    ),
    sign(
        Role.PASSED,
        "{passed|failed|skipped|warning|warnings|deselected|xfailed|xpassed|error|errors|rerun}"
        " in #s",
        reader=extractors.pytest_summary,
        ending="success",
    ),
    sign(
        Role.PASSED,
        "Ran # {test|tests} in #s ~ OK",
        "100% tests passed",
        "All tests passed",
        "test result: ok",
        ending="success",
    ),
    sign(Role.TESTS, "test session starts"),
    # After this, the devices that failed in preflight's table are not those of the job.
    sign(Role.PASSED, "HEALTHY: # {device|devices|of # devices} passed"),
    sign(Role.FAILED, "FAILED ({failures|errors}=#", "tests failed out of #", ending="exception"),
    sign(
        Role.START,
        "{run|job|script|experiment} {started|starting|start time}",
        "Starting {run|job|experiment|training run}",
        "Application startup complete",
        "wandb: Tracking run with wandb",
        "Setting OMP_NUM_THREADS environment variable for each process",
        "Worker group FAILED * will restart worker group",
        "nohup: ignoring input",
        "Starting attempt # of",
    ),
    sign(
        Role.EXIT,
        "{exited with|completed with|returned|terminated with|failed with|non-zero} exit "
        "{code|status} #",
        "{exits|exited|failed|finished|ended} with {return code|code|status} #",
        "{failed (exitcode|Main process exited, code=exited, status|COMMAND_EXIT_CODE} #",
        "{Exit code|exitcode|Exit status|Exit_status}: #",
        reader=extractors.exit_status,
        ending="exception",
    ),
    sign(
        Role.EXIT,
        "Finished: {FAILURE|UNSTABLE}",
        "marked build as failure",
        "ERROR: Job failed",
        "Root Cause (first observed failure",
        "Failed with result 'exit-code",
        "CalledProcessError:",
        "{EOF|BrokenPipe|WorkerLost}Error",
        "MPI_ABORT was invoked",
        "Primary job terminated normally, but # process returned",
        "mpirun detected that one or more processes exited with non-zero status",
        ending="exception",
    ),
    sign(
        Role.EXIT,
        "Aborted (core dumped",
        "Fatal Python error: Aborted",
        "line #: # {Aborted|Terminated}",
        "{task|tasks} #: {Aborted|Terminated}",
        "SignalException: Process # got signal",
        "Received # death signal",
        "STEP # ON ~ CANCELLED AT",
        "Termination signal is detected by the operating system",
        "Signal: Aborted (6",
        "{exited on|terminated with|died with} {signal|<Signals} {6|15|SIGABRT|SIGTERM}",
        "Signal {6|15} ({SIGABRT|SIGTERM}) received",
        ending="signal",
    ),
    sign(
        Role.STOP,
        "JOB # ON ~ CANCELLED AT",
        "trigger received signal=SIG{TERM|INT}",
        "line #: # {Killed|Bus error|Illegal instruction|Floating point exception}",
        "{task|tasks} #: {Killed|Bus error|Illegal instruction|Floating point exception}",
        "{exited on|terminated with|died with|killed by} {signal|<Signals} "
        "{9|7|4|8|SIGKILL|SIGBUS|SIGILL|SIGFPE}",
        "Fatal Python error: {Bus error|Illegal instruction|Floating point exception}",
        "{Bus error|Illegal instruction|Floating point exception} (core dumped",
        "Finished: ABORTED",
        "Error: The operation was canceled",
        "TERM_OWNER: job killed",
        ending="signal",
    ),
    sign(
        Role.STOP,
        "{JOB|STEP} # ON ~ CANCELLED AT # ~ DUE TO TIME LIMIT",
        "DUE TO TIME LIMIT",
        "PBS: job killed: walltime",
        "TERM_RUNLIMIT",
        "has exceeded the maximum execution time",
        "Job failed: execution took longer than",
        "Job was active longer than specified deadline",
        "Build timed out (after",
        "Cancelling nested steps due to timeout",
        "Job allocation # has exceeded its time limit",
        "Job # has exceeded its time limit",
        "State: TIMEOUT",
        ending="time-limit",
    ),
    sign(
        Role.STOP,
        "{JOB|STEP} # ON ~ CANCELLED AT # ~ DUE TO {PREEMPTION|JOB REQUEUE}",
        "DUE TO {PREEMPTION|JOB REQUEUE}",
        "TERM_PREEMPT",
        "Preempted {by|in order to admit} ~ {pod|on node}",
        "The runner has received a shutdown signal",
        "{State|Reason}: PREEMPTED",
        ending="preemption",
    ),
    sign(Role.STOP, "preflight: this file is truncated", ending="unknown"),
    sign(Role.BUG, "KeyboardInterrupt", ending="signal"),
    sign(
        Role.BUG,
        "{Name|Key|Type|Index|Value|Attribute|Syntax|Assertion|ZeroDivision|UnboundLocal}Error:",
        "{FileNotFound|ModuleNotFound|NotImplemented|Recursion|JSONDecode|UnicodeDecode}Error:",
        "RuntimeError: {mat1 and mat2|The size of tensor|Sizes of tensors|stack expects|shape '}",
        "RuntimeError: {Expected all tensors|expected scalar type|Error(s) in loading state_dict}",
    ),
)
NOT_RECOGNISED = sign(Role.STOP, ending="exception")

_STEP = (
    rb"\b(?:epoch|step|iter(?:ation)?)[ :=\[]{1,9}\d+[^.\d]|[\d?] ?(?:it/s|s/it)"
    rb'|HTTP/1\.1" 200|Avg prompt throughput'
)
_RESULT = rb"(?:loss|acc(?:uracy)?)[\"']?[ :=]{1,4}\d|\d\.\d+ +\d+\.\d+ +\d+\.\d"
PROGRESS = re.compile(rb"(?i)(?:%s|%s)[^\r\n]*" % (_STEP, _RESULT))
SUMMARY = re.compile(rb"wandb: [^\r\n]*")  # it repeats the last values after the job has ended
# A log that ends with such a line was cut off. A bar at 100% and the last of N steps are not such.
UNFINISHED = re.compile(
    rb"(?i)(?!.*(?:100%%|\b(\d+) ?/ *\1\b)).*(?:%s)|.*(?:\b(?:down)?load(?:ing|ed)\b|healthy: )"
    rb"|.*\binit(?:iali[sz]ation)? (?:complete|done|finished)" % _STEP
)
# Text with these is still part of a failure's report, however long it is.
FRAME = re.compile(rb'File "|frame #|#\d+ +0x|\[0x[\da-f]+\]|[Ff]atal|[Ee]rror[:,] |wandb: ')
FATAL = re.compile(rb"(?:\bFATAL\b|\[F |\bF\d{4} )[^\n]*\Z")
# The traceback of a main program that ends in one of these is no result of another process's end.
OWN_MISTAKE = re.compile(
    rb"in <module>[\s\S]*\n(?:KeyboardInterrupt|(?:Name|Key|Type|Index|Value|Attribute|Syntax"
    rb"|UnboundLocal|ModuleNotFound|ZeroDivision)Error)\W?\Z"
)
OF_THE_SYSTEM = re.compile(rb" systemd\[| kernel: |^\[ *\d+\.\d{6}\]")  # and not of the job
KERNEL_LINE = re.compile(r"NVRM|kernel:|amdgpu|Xid|\[drm")
# An exception that we do not know can follow from an earlier message if it has such a word.
MAY_FOLLOW = re.compile(
    r"(?i)cuda|[gn]pu|dnn|blas|[nhr]ccl|device|driver|librar|hip|rocm|acl|ascend|nvidia|\.so\b"
    r"|backend|init|connect|socket|graph|compil|kernel|operator|build|signal|exit|died|terminat"
)
# What the last lines of a log mean, if no known message has ended it. The first match counts.
# Each has a pattern, the number of lines in which to look, a role and an ending.
_LAST_WORDS = (
    (rb"^(?:Killed|Terminated|Aborted|Hangup|Segmentation fault|\^C)\s*$", 25, Role.STOP, "signal"),
    (
        rb"(?<![\w/.-])(?:ERROR|(?:[Ee]rror|[Ff]atal|panic|[\w.]*Exception)(?=:)|^Error |FATAL"
        rb"|FAILED|CRITICAL|command not found|No such file or directory|Permission denied"
        rb"|Traceback \(most)(?![\w.-]| ?[:=] *(?:-?\d|None))",
        25,
        Role.EXIT,
        "exception",
    ),
    (
        rb"(?i)(?<!\b0 )\bfailed\b(?!\W+0)|not successful|with errors|aborting"
        rb"|^(?:cannot|could not)",
        1,
        Role.EXIT,
        "exception",
    ),
    (
        rb"(?i)(?:complet|finish|end|exit|ran|train)\w* success|successfully (?:complet|finish)"
        rb"|Job succeeded|Finished: SUCCESS|State ?: COMPLETED"
        rb"|exit(?:ed)?[ _]?(?:with )?(?:code|status)\W{0,9}0\b",
        25,
        Role.PASSED,
        "success",
    ),
    (
        rb"(?i)\b(?:success\w*|done|finished|complete[d!]?|passed|elapsed|ended|final|best|average"
        rb"|(?:total|training|end|run|wall) ?time|run (?:summary|stats)|mean|total|results?|acc"
        rb"|accura\w+|score|latency|throughput|saved|save model|wandb: (?:Synced|Find logs))\b"
        rb"|100%|epoch\W+(\d+)/\1\b|\d\.\d+ +\d+\.\d+ +\d+\.\d|\d \xc2\xb1 \d",
        10,
        Role.STOP,
        "success",
    ),
)
LAST_WORDS = [
    (re.compile(pattern, re.MULTILINE), count, sign(role, ending=ending).meaning)
    for pattern, count, role, ending in _LAST_WORDS
]
