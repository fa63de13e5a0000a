"""The check `xid`, from the kernel's line to the finding."""

import pytest

from preflight.backends.cuda import events
from preflight.host import kernel_log
from tests.fakes.readings import judge

NVLINK5 = "NETIR_LINK_EVT {} XC0 i0 Link 02 (0x02580c86 0x00000000)"
ACTION = "GPU recovery action changed from 0x0 (None) to {} (x)"
FAILS = {
    "memory-fault": (48, 64, 95, 140),
    "link-fault": (74, 136, 155),
    "device-lost": (46, 62, 79, 110, 119, 120, 143, 158),
    "hardware-alarm": (156,),
}


def line(number, detail="pid=4121, name=python"):
    return f"NVRM: Xid (PCI:0000:3b:00): {number}, {detail}"


@pytest.fixture
def found(monkeypatch):
    def run(*lines, age=60, **options):
        messages = [(age, each) for each in lines]
        monkeypatch.setattr(kernel_log, "messages", lambda: messages)
        return judge("xid", "events", events.logged(), **options)

    return run


@pytest.mark.parametrize(("cause", "number"), [(c, n) for c in FAILS for n in FAILS[c]])
def test_an_xid_that_needs_a_reset_fails(found, cause, number):
    finding = found(line(31), line(63), line(number), line(45))
    assert (finding.status, finding.cause) == ("fail", cause)
    assert finding.summary.startswith(f"Xid {number} ")


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        *(([line(number)], "pass") for number in (8, 13, 31, 32, 43, 45, 68, 96, 106, 139)),
        *(([line(number)], "warn") for number in (54, 63, 94, 109, 9999)),
        ([line(149, NVLINK5.format("Fatal"))], "fail"),
        ([line(145, NVLINK5.format("Nonfatal"))], "pass"),
        ([line(154, ACTION.format("0x1"))], "fail"),
        ([line(154, ACTION.format("0x3"))], "warn"),
        ([line(79), line(154, ACTION.format("0x0"))], "warn"),
        ([line(154, ACTION.format("0x0")), line(79)], "fail"),
        ([line(79), "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.86.15"], "warn"),
        (["nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault"], "warn"),
    ],
)
def test_other_lines_get_their_status(found, lines, status):
    assert found(*lines).status == status


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"xid_window": 60}, "fail"),
        ({"xid_window": 59}, "pass"),
        ({"ignore_xid": "79, 48"}, "pass"),
        ({"ignore_xid": 79}, "fail"),
    ],
)
def test_the_window_and_the_ignore_list(found, options, status):
    assert found(line(48), **options).status == status


@pytest.mark.parametrize("number", [48, 63])
def test_the_fix_says_what_ends_the_finding_and_hides_no_later_one(found, number):
    fix = found(line(number), xid_window="30m").fix
    assert "until the host reboots, or until it is 30 min old" in fix
    assert "--" not in fix.replace("nvidia-smi --gpu-reset", "")
