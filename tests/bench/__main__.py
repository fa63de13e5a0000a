import os
import platform
import sys

from preflight.host import files
from tests.bench import depth, explain, fleet, gate, gpu

BENCHMARKS = {
    **gate.BENCHMARKS,
    **depth.BENCHMARKS,
    **explain.BENCHMARKS,
    **fleet.BENCHMARKS,
    **gpu.BENCHMARKS,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
cores = len(os.sched_getaffinity(0))
print(
    f"{files.fields('/proc/cpuinfo').get('model name')}, {cores} cores, {platform.python_version()}"
)
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}")
    BENCHMARKS[name]()
