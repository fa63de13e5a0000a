// libdcmi.so, after dcmi_interface_api.h. It ignores ASCEND_RT_VISIBLE_DEVICES. Cards hold two
// chips and have ids of their own, so that no id space passes for another.
#include "ascend.h"

enum { INVALID_PARAMETER = -8001, INVALID_DEVICE_ID = -8007, NOT_READY = -8012, NOT_SUPPORT = -8255, FIRST_CARD = 4 };

struct dcmi_hbm_info {
    u64 memory_size;
    unsigned freq;
    u64 memory_usage;
    int temp;
    unsigned bandwith_util_rate;
};
struct dcmi_get_memory_info_stru {
    u64 memory_size, memory_available;
    unsigned freq;
    unsigned long hugepagesize, hugepages_total, hugepages_free;
    unsigned utiliza;
    unsigned char reserve[60];
};
struct dcmi_proc_mem_info {
    int proc_id;
    unsigned long proc_mem_usage;
};
struct dcmi_pcie_info_all {
    unsigned venderid, subvenderid, deviceid, subdeviceid;
    int domain;
    unsigned bdf_busid, bdf_deviceid, bdf_funcid;
    unsigned char reserve[32];
};

struct dcmi_ecc_info {
    int enable_flag;
    unsigned single_bit_error_cnt, double_bit_error_cnt, total_single_bit_error_cnt, total_double_bit_error_cnt,
        single_bit_isolated_pages_cnt, double_bit_isolated_pages_cnt;
    unsigned added_by_newer_drivers[2];
};

static bool started;

#define ON_CHIP                                                                            \
    if (!started) return NOT_READY;                                                        \
    Card card = npu(2 * (card_id - FIRST_CARD) + chip);                                    \
    if (chip > 1 || card.index < 0 || card.index >= DRIVER.number("count")) return INVALID_DEVICE_ID; \
    ENTER(card, int)

extern "C" {

int dcmi_init() {
    ENTER(DRIVER, int);
    started = true;
    return 0;
}

int dcmi_get_card_id_device_id_from_logicid(int *card_id, int *chip, unsigned logic) {
    if (!started) return NOT_READY;
    if (logic >= DRIVER.number("count")) return INVALID_DEVICE_ID;
    ENTER(npu(logic), int);
    *card_id = FIRST_CARD + logic / 2;
    *chip = logic % 2;
    return 0;
}

int dcmi_get_device_hbm_info(int card_id, int chip, dcmi_hbm_info *info) {
    ON_CHIP;
    if (card.number("ddr")) return NOT_SUPPORT;
    *info = {total_bytes(card) / MIB, 1600, (total_bytes(card) - free_bytes(card)) / MIB, 40, 0};
    return 0;
}

int dcmi_get_device_memory_info_v3(int card_id, int chip, dcmi_get_memory_info_stru *info) {
    ON_CHIP;
    if (!card.number("ddr")) return NOT_SUPPORT;
    *info = {};
    info->memory_size = total_bytes(card) / MIB;
    info->memory_available = free_bytes(card) / MIB;
    return 0;
}

int dcmi_get_device_resource_info(int card_id, int chip, dcmi_proc_mem_info *processes, int *count) {
    ON_CHIP;
    memset(processes, 0, 64 * sizeof *processes);  // it takes no capacity
    *count = 0;
    for (auto holder : card.holders(CONTEXT_BYTES)) processes[(*count)++] = {holder.pid, holder.bytes};
    return 0;
}

#define READING(name, Type, setting, usual)                      \
    int dcmi_get_device_##name(int card_id, int chip, Type *value) { \
        ON_CHIP;                                                 \
        *value = card.number(setting, usual);                    \
        return card.text("lacks").find(#name) == string::npos ? 0 : NOT_SUPPORT; \
    }
READING(health, unsigned, "health", 0)
READING(temperature, int, "celsius", 40)
READING(power_info, int, "deciwatts", 900)
READING(network_health, int, "port", 0)

int dcmi_get_device_errorcode_v2(int card_id, int chip, int *count, unsigned *codes, unsigned room) {
    ON_CHIP;
    if (room < 128) return INVALID_PARAMETER;
    *count = 0;
    for (auto code : card.numbers("alarms")) codes[(*count)++] = code;
    return 0;
}

int dcmi_get_device_errorcode_string(int card_id, int chip, unsigned, unsigned char *text, int room) {
    ON_CHIP;
    if (room < 48) return INVALID_PARAMETER;
    snprintf((char *)text, room < 256 ? 48 : room, "%s", card.text("alarm_text").c_str());
    return 0;
}

int dcmi_get_device_ecc_info(int card_id, int chip, int memory, dcmi_ecc_info *info) {
    ON_CHIP;
    if (memory != (card.number("ddr") ? 0 : 2) || card.text("lacks").find("ecc") != string::npos) return NOT_SUPPORT;
    *info = {(int)card.number("ecc", 1)};
    info->single_bit_error_cnt = card.counter("corrected");
    info->double_bit_error_cnt = card.counter("uncorrected");
    info->total_double_bit_error_cnt = card.number("lifetime_uncorrected");
    info->double_bit_isolated_pages_cnt = card.number("retired");
    return 0;
}

int dcmi_get_device_pcie_info_v2(int card_id, int chip, dcmi_pcie_info_all *info) {
    ON_CHIP;
    *info = {};
    sscanf(card.text("pci").c_str(), "%x:%x:%x.%x", (unsigned *)&info->domain, &info->bdf_busid, &info->bdf_deviceid,
           &info->bdf_funcid);
    return 0;
}
}
