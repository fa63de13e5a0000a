"""The loader that turns the output of `nvidia-smi -q` into a recording."""

import pytest

from tests.fakes.machine import MIB
from tests.recordings import nvidia_smi

TEXT = """$ nvidia-smi -q

==============NVSMI LOG==============

Driver Version                            : 550.54.15
CUDA Version                              : 12.4

GPU 00000000:3B:00.0
    Product Name                          : Example GPU
    Product Architecture                  : Hopper
    Serial Number                         : 1234567890
    PCI
        Bus Id                            : 00000000:3B:00.0
        GPU Link Info
            Link Width
                Max                       : 16x
                Current                   : 8x
    Clocks Event Reasons
        Idle                              : Not Active
        HW Slowdown                       : Active
            HW Power Brake Slowdown       : Active
    FB Memory Usage
        Total                             : 1000 MiB
        Reserved                          : 100 MiB
        Free                              : 600 MiB
    ECC Mode
        Current                           : N/A
    Processes
        Process ID                        : 77
            Type                          : C
            Used GPU Memory               : 250 MiB
"""


XML = """<?xml version="1.0" ?>
<nvidia_smi_log><driver_version>550.54.15</driver_version><cuda_version>12.4</cuda_version>
<gpu id="00000000:3B:00.0"><product_name>Example GPU</product_name>
<product_architecture>Hopper</product_architecture><serial>1234567890</serial>
<pci><pci_bus_id>00000000:3B:00.0</pci_bus_id><pci_gpu_link_info><link_widths>
<max_link_width>16x</max_link_width><current_link_width>8x</current_link_width>
</link_widths></pci_gpu_link_info></pci>
<clocks_event_reasons><clocks_event_reason_gpu_idle>Not Active</clocks_event_reason_gpu_idle>
<clocks_event_reason_hw_slowdown>Active</clocks_event_reason_hw_slowdown>
<clocks_event_reason_hw_power_brake_slowdown>Active</clocks_event_reason_hw_power_brake_slowdown>
</clocks_event_reasons>
<fb_memory_usage><total>1000 MiB</total><reserved>100 MiB</reserved><free>600 MiB</free>
</fb_memory_usage><ecc_mode><current_ecc>N/A</current_ecc></ecc_mode>
<processes><process_info><pid>77</pid><type>C</type><used_memory>250 MiB</used_memory>
</process_info></processes></gpu></nvidia_smi_log>
"""


@pytest.mark.parametrize(
    "paste", [TEXT, XML, TEXT.replace("\n", "\r\n"), TEXT.replace(" ", "\xa0"), f"```\n{XML}```"]
)
def test_a_paste_becomes_settings(paste):
    driver, [card] = nvidia_smi.parse(paste)
    assert driver == {"driver": "550.54.15", "version": 12040}
    expected = {"name": "Example GPU", "pci": "0000:3b:00.0", "width": 8, "most_width": 16}
    expected.update(throttle=0x88, ecc="N/A", holders=[77, 250 * MIB], hidden=50 * MIB)
    assert {key: card[key] for key in expected} == expected
    assert "1234567890" not in str(card)


def test_an_error_in_place_of_a_reading_is_replayed():
    _, [card] = nvidia_smi.parse(TEXT.replace(": N/A", ": GPU requires reset"))
    assert card["nvml_error"] == 16


@pytest.mark.parametrize(("paste", "words"), [("hello", "no GPU"), (XML[:400], "cut short")])
def test_other_text_is_refused(paste, words):
    with pytest.raises(ValueError, match=words):
        nvidia_smi.parse(paste)
