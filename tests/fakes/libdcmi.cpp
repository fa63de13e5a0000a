// libdcmi.so, after dcmi_interface_api.h. It ignores ASCEND_RT_VISIBLE_DEVICES. Cards hold two
// chips and have ids of their own, so that no id space passes for another. With the setting `v2`
// it is Ascend 950's, where only the dcmiv2 functions work.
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

struct dcmi_elabel_info {
    char product_name[256], model[256], manufacturer[256], manufacturer_date[256], serial_number[256];
};
struct dcmi_ub_port_link_status {
    int ub_link_status, ub_port_status[36];
};

static bool started, in_v2;

#define ON_CHIP                                                                            \
    if (!started) return NOT_READY;                                                        \
    if (DRIVER.number("v2") && !in_v2) return NOT_SUPPORT;                                 \
    Card card = npu(2 * (card_id - FIRST_CARD) + chip);                                    \
    if (chip > 1 || card.index < 0 || card.index >= DRIVER.number("count")) return INVALID_DEVICE_ID; \
    ENTER(card, int)

extern "C" {

int dcmi_init() {
    ENTER(DRIVER, int);
    started = !DRIVER.number("v2");
    return started ? 0 : NOT_SUPPORT;
}

int dcmi_get_driver_version(char *version, unsigned room) {
    snprintf(version, room, "25.0.rc1");
    return 0;
}

int dcmi_get_card_list(int *count, int *cards, int room) {
    ENTER(DRIVER, int);
    for (*count = 0; 2 * *count < DRIVER.number("count") && *count < room; ++*count) cards[*count] = FIRST_CARD + *count;
    return started ? 0 : NOT_READY;
}

int dcmi_get_device_num_in_card(int card_id, int *chips) {
    *chips = std::min<int>(2, DRIVER.number("count") - 2 * (card_id - FIRST_CARD));
    return *chips > 0 ? 0 : INVALID_DEVICE_ID;
}

int dcmi_get_device_elabel_info(int card_id, int chip, dcmi_elabel_info *info) {
    ON_CHIP;
    *info = {};
    snprintf(info->serial_number, sizeof info->serial_number, "10235700000%d", card.index);
    return 0;
}

int dcmi_get_device_board_info(int card_id, int chip, unsigned *ids) {
    ON_CHIP;
    ids[0] = 0x38, ids[1] = ids[2] = ids[3] = 0;
    return 0;
}

int dcmi_get_device_component_static_version(int card_id, int chip, int part, unsigned char *version, unsigned room) {
    ON_CHIP;
    snprintf((char *)version, room, "7.7.0.1.231");
    return part == (card.number("ddr") ? 0 : 11) ? 0 : NOT_SUPPORT;
}

// Only the status of HCCS: `hccs=PCS HDLC`. With `old_dcmi` it is the driver that came with CANN 8.1,
// whose struct has reserved bytes in place of `hdlc_status`.
int dcmi_get_device_info(int card_id, int chip, int command, unsigned subcommand, unsigned *status, unsigned *size) {
    ON_CHIP;
    if (command != 16 || subcommand || card.number("ddr")) return NOT_SUPPORT;
    if (*size != 12) return INVALID_PARAMETER;
    auto planted = card.numbers("hccs");
    status[0] = planted.empty() ? 0 : planted[0], status[1] = planted.empty() ? 3 : planted[1];
    if (card.number("old_dcmi")) status[1] = 0;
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

// Type 7 is the AI Core's clock now, and type 9 is its rated clock.
int dcmi_get_device_frequency(int card_id, int chip, int type, unsigned *mhz) {
    ON_CHIP;
    *mhz = card.number(type == 7 ? "mhz" : "max_mhz", 1800);
    return type == 7 || type == 9 ? 0 : NOT_SUPPORT;
}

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
    return card.lacks("pci") ? NOT_SUPPORT : 0;
}

int dcmiv2_init() {
    ENTER(DRIVER, int);
    started = DRIVER.number("v2");
    return started ? 0 : NOT_SUPPORT;
}

int dcmiv2_get_driver_version(char *version, unsigned room) { return dcmi_get_driver_version(version, room); }

int dcmiv2_get_device_list(int *ids, int *count, int room) {
    for (*count = 0; *count < DRIVER.number("count") && *count < room; ++*count) ids[*count] = *count;
    return started ? 0 : NOT_READY;
}

int dcmiv2_get_chip_phy_id_by_dev_id(int id, unsigned *physical) {
    *physical = npu(id).number("physical_id", id);
    return 0;
}

// `ub=WHOLE PORT PORT ...`
int dcmiv2_get_ub_port_link_status(int id, dcmi_ub_port_link_status *status) {
    auto planted = npu(id).text("ub").empty() ? std::vector<long long>{1, 1, 1} : npu(id).numbers("ub");
    *status = {(int)planted[0]};
    std::copy(planted.begin() + 1, planted.end(), status->ub_port_status);
    return 0;
}

#define V2(name, older, parameters, ...)                                       \
    int dcmiv2_get_device_##name parameters {                                  \
        in_v2 = true;                                                          \
        int status = dcmi_get_device_##older(FIRST_CARD + id / 2, id % 2, __VA_ARGS__); \
        in_v2 = false;                                                         \
        return status;                                                         \
    }
V2(hbm_info, hbm_info, (int id, dcmi_hbm_info *info), info)
V2(proc_mem_info, resource_info, (int id, dcmi_proc_mem_info *list, int *count), list, count)
V2(pcie_info, pcie_info_v2, (int id, dcmi_pcie_info_all *info), info)
V2(health, health, (int id, unsigned *health), health)
V2(error_code_list, errorcode_v2, (int id, int *count, unsigned *codes, unsigned room), count, codes, room)
V2(error_info, errorcode_string, (int id, unsigned code, unsigned char *text, int room), code, text, room)
V2(ecc_info, ecc_info, (int id, int memory, dcmi_ecc_info *info), memory, info)
V2(temperature, temperature, (int id, int *celsius), celsius)
V2(power_info, power_info, (int id, int *power), power)
V2(elabel_info, elabel_info, (int id, dcmi_elabel_info *info), info)
}
