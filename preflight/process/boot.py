"""Starts the fork server. Run by path: boot.py PARENT_PID SERVICE PYTHONPATH IMPORT_PATH..."""

import sys

if __name__ == "__main__":
    # Before any other import, so that nothing comes from a folder the caller does not use.
    sys.path[:] = sys.argv[4:]

    import gc
    import importlib.util
    import os

    gc.disable()  # imports make little garbage; workers turn it on again

    del os.environ["_PREFLIGHT_STARTING"]
    if sys.argv[3]:
        os.environ["PYTHONPATH"] = sys.argv[3]

    # Import by path, so that the fork server runs the same copy of preflight as the caller.
    package = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__init__.py")
    spec = importlib.util.spec_from_file_location("preflight", package)
    assert spec
    assert spec.loader
    sys.modules["preflight"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["preflight"])

    from preflight.process import forkserver

    forkserver.main(parent=int(sys.argv[1]), service=sys.argv[2])
