"""What the amdgpu driver says about a GPU, in sysfs and in the kernel log."""

import os

import pytest

from tests.fakes import amdgpu
from tests.fakes.machine import GIB

PASSIVE = ("--level", "passive")
PAGE = "0x00000001 : 0x00001000 : "


@pytest.mark.parametrize(
    ("file", "content", "check", "status", "words"),
    [
        (
            "ras/umc_err_count",
            "ue: 2\nce: 0\nde: 0",
            "ecc",
            "fail",
            "Reboot the host, which also clears",
        ),
        ("ras/aca_gfx", "ue: 1\nce: 0\nde: 0", "ecc", "fail", "1 uncorrectable ECC error"),
        ("ras/umc_err_count", "ue: 0\nce: 3\nde: 1", "ecc", "pass", ""),
        ("ras/umc_err_count", "Query currently inaccessible", "ecc", "skip", ""),
        ("ras/gpu_vram_bad_pages", f"{PAGE}R\n" * 80, "memory-repair", "pass", ""),
        ("ras/gpu_vram_bad_pages", f"{PAGE}R\n{PAGE}P", "memory-repair", "fail", "1 page retired"),
        ("ras/gpu_vram_bad_pages", f"{PAGE}F", "memory-repair", "fail", "could not be retired"),
        ("ras/xgmi_wafl_err_count", "ue: 1\nce: 0", "links", "warn", "1 link failure"),
        ("xgmi_num_links", "00 01 01 00 ", "links", "warn", "while its peers have 3"),
        ("hwmon/hwmon3/temp2_input", "101000", "thermal", "warn", "too hot, at 101 C"),
        ("current_link_width", "4", "pcie", "warn", "while its peers have 16"),
        ("config", b"\xff" * 64, "health", "fail", "does not respond on the PCI bus"),
    ],
)
def test_a_reading_concerns_only_its_own_card(machine, file, content, check, status, words):
    path = amdgpu.card_file(machine.amd(4), 2, file, content)
    if isinstance(content, bytes):
        path.write_bytes(content)
    run = machine.run(*PASSIVE)
    assert run.check(check, "amd:2")["status"] == status, run
    assert {owner for owner, *_ in run.failures | run.warnings} <= {"amd:2"}
    assert run.code == (5 if status == "fail" else 0)
    assert words in run.words


def test_an_idle_link_may_be_narrow(machine):
    amdgpu.card_file(machine.amd(1, "7900XTX"), 0, "current_link_width", 1)
    amdgpu.card_file(machine, 0, "current_link_speed", "2.5 GT/s PCIe")
    assert machine.run(*PASSIVE, "--strict").code == 0


def test_the_link_that_counts_is_above_the_cards_own_bridges(machine):
    address = machine.amd(1, "7900XTX").get("amd:0", "pci")
    root, folder = machine.folder / "root", "/sys/bus/pci/tree"
    for vendor, width in (("0x1022", 16), ("0x1002", 8), ("0x1002", 16)):
        folder += "/port"
        files = dict.fromkeys(("current_link_speed", "max_link_speed"), "16.0 GT/s PCIe")
        files.update(vendor=vendor, current_link_width=width, max_link_width=16)
        for name, content in files.items():
            machine.file(f"{folder}/{name}", f"{content}\n")
    (root / f"sys/bus/pci/devices/{address}").rename(root / f"{folder[1:]}/card")
    machine.link(f"/sys/bus/pci/devices/{address}", root / f"{folder[1:]}/card")
    assert "lost lanes: x8 of x16, generation 4 of 4" in machine.run(*PASSIVE).words


def test_a_gpu_that_is_not_linked_to_the_others_fails_a_job_with_several(machine):
    machine.amd(3).amd(1)
    assert machine.run(*PASSIVE).failures == {("amd:3", "links", "link-fault")}
    assert machine.run(*PASSIVE, "--device", "amd:3").code == 0


def test_the_file_that_clears_itself_is_never_read(machine):
    os.mkfifo(
        machine.folder / f"root/sys/bus/pci/devices/{machine.amd(2).get('amd:0', 'pci')}/xgmi_error"
    )
    assert machine.run("--strict", "--bundle", "b.zip", short_deadlines=True).code == 0


@pytest.mark.thorough
def test_a_reading_that_hangs_is_no_pass_and_blames_no_gpu(machine):
    path = amdgpu.card_file(machine.amd(2), 1, "hwmon/hwmon3/temp2_input", "")
    path.unlink(), os.mkfifo(path)
    run = machine.run(*PASSIVE, short_deadlines=True)
    assert (run.code, run.failures) == (1, {("amd:1", "thermal", "timeout")})
    assert "reading amdgpu's temp2_input did not return" in run.words


def test_partitions_share_their_cards_telemetry_but_not_its_memory(machine, holder):
    amdgpu.card_file(machine.amd(2, partitions=4), 4, "ras/umc_err_count", "ue: 1\nce: 0")
    amdgpu.process(machine, 1, holder, 40 * GIB)
    run = machine.run(*PASSIVE)
    assert list(run.verdicts.values()) == ["healthy", "busy", "healthy", "healthy", *["faulty"] * 4]
    assert (run.warnings, run.device("amd:1")["name"]) == (set(), "AMD Instinct MI300X (76 CUs)")
    assert "8 of 48 GiB free" in run.words


def test_an_mi300a_is_no_partition_and_has_the_hosts_memory(machine):
    amdgpu.card_file(machine.amd(4, "MI300A"), 0, "ras/gpu_vram_bad_pages", f"{PAGE}F")
    run = machine.run(*PASSIVE, "--strict", "--expect", 4)
    assert run.code == 0, run
    assert run.check("free-memory", "amd:0")["data"]["source"] == "the host"
    assert run.check("links", "amd:0")["data"]["up"] == 3
    assert not run.check("modes", "amd:0")["data"]["is_partition"]


RAS = "{3} socket: 1, die: 0, 2 new uncorrectable hardware errors detected in umc block"
BEGIN, SUCCEEDED, FAILED = "GPU reset begin!", "GPU reset(1) succeeded!", "GPU reset(1) failed"
WORN_OUT = "Saved bad pages 1966 reaches threshold value 1966"


@pytest.mark.parametrize(
    ("lines", "status", "words"),
    [
        ([RAS], "fail", "an uncorrectable RAS error"),
        ([RAS, BEGIN, SUCCEEDED], "warn", "The GPU has been reset since"),
        ([BEGIN, FAILED], "fail", "a failed reset"),
        ([BEGIN, FAILED, BEGIN, SUCCEEDED], "warn", "a reset"),
        ([WORN_OUT, BEGIN, SUCCEEDED], "fail", "too many retired pages"),
        (["ring sdma0 timeout, signaled seq=7, emitted seq=9"], "warn", "a ring time-out"),
        (["uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"], "warn", "fatal RAS"),
        (["ring gfx_0.0.0 timeout, but soft recovered"], "pass", ""),
        (["[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32769)"], "pass", ""),
        (
            ["socket: 1, die: 0, 2 uncorrectable hardware errors detected in total in umc block"],
            "pass",
            "",
        ),
        (["0 uncorrectable hardware errors detected in gfx block"], "pass", ""),
        (["GPU reset begin!. Source:  5", SUCCEEDED], "pass", ""),
    ],
)
def test_the_kernel_log(machine, lines, status, words):
    machine.amd(2).kernel_says(*(f"amdgpu {{amd:1}}: amdgpu: {line}" for line in lines), age=5)
    run = machine.run(*PASSIVE)
    assert [run.check("xid", each)["status"] for each in run.verdicts] == ["pass", status]
    assert words in run.words


def test_a_counter_that_cannot_be_read_clears_no_fault(machine):
    options = (*PASSIVE, "--history", machine.folder / "history.db")
    counter = amdgpu.card_file(machine.amd(), 0, "ras/umc_err_count", "ue: 2\nce: 0")
    assert machine.run(*options).code == 5
    counter.unlink(), counter.mkdir()
    run = machine.run(*options)
    assert (run.code, run.check("ecc", "amd:0")["status"]) == (5, "skip")


def test_memory_with_no_owner_on_a_partitioned_card(machine):
    amdgpu.use_memory(machine.amd(1, partitions=4), 0, 140 * GIB)
    assert list(machine.run(*PASSIVE).verdicts.values()) == ["busy"] * 4
