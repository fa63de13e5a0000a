"""Runs a script on the real torch and the real gloo, with the fault that $TORCH_FAULT names.

CUDA and Ascend devices are played by the CPU, and NCCL and HCCL by gloo.
"""

import os
import runpy
import signal
import sys
import time
import types

import torch
import torch.distributed as distributed

FAULT = os.environ.get("TORCH_FAULT", "")
_real = types.SimpleNamespace(
    to=torch.Tensor.to, all_reduce=distributed.all_reduce, join=distributed.init_process_group
)
chosen = []


def to(tensor, where):
    if str(where) == "cuda":  # the only one that is visible
        return tensor
    is_accelerator = str(where).startswith(("cuda:", "npu:"))
    assert not is_accelerator or [int(where.partition(":")[2])] == chosen
    return _real.to(tensor, "cpu" if is_accelerator else where)


def init_process_group(library, **place):
    with open(os.environ["STANDIN_DIR"] + "/torch-saw", "a") as log:
        print(library, *chosen, place["rank"], place["world_size"], file=log)
    if library == "nccl" and os.environ.get("NCCL_DEBUG") == "INFO":
        with open(os.environ["NCCL_DEBUG_FILE"], "w") as log:
            print(
                f"gpu01:71:71 [0] NCCL INFO Using network {'Socket' if FAULT == 'tcp' else 'IB'}",
                file=log,
            )
            if FAULT == "no interface":
                print("bootstrap.cc:47 NCCL WARN Bootstrap : no socket interface found", file=log)
                raise distributed.DistBackendError("NCCL error, internal error")
    _real.join("gloo", **place)


def all_reduce(tensor):
    if tensor.numel() > 1 and distributed.get_world_size() > 1 and chosen in ([], [0]):
        if FAULT == "wrong":
            tensor[-1, -1] += 1
        if FAULT == "killed":
            os.kill(os.getppid(), signal.SIGKILL)
        if FAULT in ("killed", "hang"):
            time.sleep(600)
        if FAULT == "crash":
            signal.raise_signal(signal.SIGSEGV)
    _real.all_reduce(tensor)


torch.Tensor.to, torch.version.cuda, torch.version.hip = to, "13.0", "7.0"
torch.npu, sys.modules["torch_npu"] = types.SimpleNamespace(), types.ModuleType("torch_npu")
for kind in (torch.cuda, torch.npu):
    kind.set_device, kind.synchronize = chosen.append, lambda: None
torch.cuda.init = lambda: None
torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(multi_processor_count=132)
if FAULT.startswith("flip"):
    kept = runpy.run_path(os.path.join(os.path.dirname(__file__), "flipped_bit.py"))
distributed.all_reduce, distributed.init_process_group = all_reduce, init_process_group
del sys.argv[0], sys.path[0]
runpy.run_path(sys.argv[0], run_name="__main__")
