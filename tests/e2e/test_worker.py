"""The boundary between the supervisor and a real worker."""

from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner.worker_pool import WorkerPool
from preflight.worker import SERVICE


def test_a_method_takes_keyword_arguments():
    with Launcher(SERVICE) as launcher, WorkerPool(launcher, RunContext()) as pool:
        service = pool.spawn("test", "cpu").service
        assert service.identify(ordinal=0) == service.identify(0)
