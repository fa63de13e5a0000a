// NVML's readings of a board. Each is a setting, which may be N/A. `lacks` lists the groups that a card has not.
#pragma once

#define ON_BOARD(group)                                          \
    ON_DEVICE;                                                   \
    if (device->is_instance) return NVML_ERROR_INVALID_ARGUMENT; \
    if (card.text("lacks").find(group) != string::npos) return NVML_ERROR_NOT_SUPPORTED

#define ANSWER(setting) (card.lacks(setting) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS)

#define READING(name, group, Type, setting, usual)                      \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, Type *value) { \
        ON_BOARD(group);                                                \
        *value = (Type)card.counter(setting, usual);                    \
        return ANSWER(setting);                                         \
    }
#define READING_OF(name, group, Which, setting, usual)                             \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, Which, unsigned *value) { \
        ON_BOARD(group);                                                           \
        *value = card.number(setting, usual);                                      \
        return ANSWER(setting);                                                    \
    }
#define LABEL(name, setting, usual)                                                     \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, char *value, unsigned length) { \
        ON_BOARD("labels");                                                             \
        snprintf(value, length, "%s", card.text(setting, usual).c_str());               \
        return ANSWER(setting);                                                         \
    }

LABEL(Name, "name", "NVIDIA H100 80GB HBM3")
LABEL(Serial, "serial", "165012400000" + std::to_string(card.index))
LABEL(BoardPartNumber, "board", "692-2G520-0200-000")
LABEL(VbiosVersion, "vbios", "96.00.74.00.0D")
READING(VirtualizationMode, "virtualization", nvmlGpuVirtualizationMode_t, "virtualization", 0)
READING(PersistenceMode, "persistence", nvmlEnableState_t, "persistent", 1)
READING(CurrPcieLinkWidth, "pcie", unsigned, "width", 16)
READING(MaxPcieLinkWidth, "pcie", unsigned, "most_width", 16)
READING(CurrPcieLinkGeneration, "pcie", unsigned, "generation", 5)
READING(MaxPcieLinkGeneration, "pcie", unsigned, "most_generation", 5)
READING(PcieReplayCounter, "pcie", unsigned, "replays", 0)
READING(PowerUsage, "power", unsigned, "milliwatts", 70000)
READING(EnforcedPowerLimit, "power", unsigned, "milliwatt_limit", 700000)
READING(PowerManagementDefaultLimit, "power", unsigned, "default_milliwatts", card.number("milliwatt_limit", 700000))
#define CLOCK(name, setting, usual)                                                                   \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, nvmlClockType_t type, unsigned *value) {    \
        ON_BOARD("clocks");                                                                           \
        *value = type == NVML_CLOCK_MEM ? card.number("memory_" setting, 2619) : card.number(setting, usual); \
        return ANSWER(setting);                                                                       \
    }
CLOCK(ClockInfo, "mhz", 345)
CLOCK(MaxClockInfo, "max_mhz", 1980)
// In every recording, a GPU whose link is below its highest generation is in P8.
READING(PerformanceState, "state", nvmlPstates_t, "pstate", card.number("generation", 5) < card.number("most_generation", 5) ? 8 : 0)
READING_OF(Temperature, "temperature", nvmlTemperatureSensors_t, "celsius", 35)
READING_OF(TemperatureThreshold, "temperature", nvmlTemperatureThresholds_t, "slows_at", 89)

// `throttle_once` adds reasons to the first reading alone.
#define CLOCK_REASONS(name, release)                                                              \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, u64 *reasons) {                         \
        SINCE(release);                                                                           \
        ON_BOARD("throttle");                                                                     \
        static int readings;                                                                      \
        *reasons = card.number("throttle", nvmlClocksEventReasonGpuIdle);                         \
        *reasons |= readings++ ? 0 : card.number("throttle_once");                                \
        return ANSWER("throttle");                                                                \
    }
CLOCK_REASONS(CurrentClocksThrottleReasons, 0)

nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device, nvmlGridLicensableFeatures_t *features) {
    ON_BOARD("licence");
    *features = {card.number("virtualization") == NVML_GPU_VIRTUALIZATION_MODE_VGPU, 1};
    features->gridLicensableFeatures[0].featureEnabled = 1;
    features->gridLicensableFeatures[0].featureState = card.number("licensed", 1);
    return ANSWER("licensed");
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *info) {
    ON_BOARD("address");
    *info = {};
    snprintf(info->busId, sizeof info->busId, "0000%s", card.text("pci").c_str());
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    ON_BOARD("utilization");
    *rates = {};
    return card.number("mig") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) {
    ON_BOARD("inforom");
    return card.number("bad_inforom") ? NVML_ERROR_CORRUPTED_INFOROM : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *current, nvmlEnableState_t *pending) {
    ON_BOARD("ecc");
    *current = *pending = (nvmlEnableState_t)card.number("ecc", 1);
    return ANSWER("ecc");
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t span,
                                         u64 *count) {
    ON_BOARD("ecc");
    string setting = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected" : "uncorrected";
    *count = card.counter(span == NVML_AGGREGATE_ECC ? "lifetime_" + setting : setting);
    return card.number("ecc", 1) ? ANSWER(setting) : NVML_ERROR_NOT_SUPPORTED;
}

// Rows are remapped from Ampere on, but cannot be read while there are MIG instances.
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) {
    ON_BOARD("ecc");
    *corrected = 0, *uncorrected = card.number("retired");
    *pending = card.number("repair_pending"), *failed = card.number("repair_failed");
    return card.number("chip", 90) < 80 || card.number("mig") ? NVML_ERROR_NOT_SUPPORTED : ANSWER("repair_pending");
}

nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t *pending) {
    ON_BOARD("ecc");
    *pending = (nvmlEnableState_t)card.number("repair_pending");
    return card.number("chip", 90) < 80 ? ANSWER("repair_pending") : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, nvmlPageRetirementCause_t cause, unsigned *count, u64 *) {
    ON_BOARD("ecc");
    unsigned room = *count;
    *count = cause == NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR ? card.number("retired") : 0;
    return room < *count ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

// Links below `first_link` are not wired. MIG turns them all off.
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
    ON_BOARD("nvlink");
    *active = (nvmlEnableState_t)(link < card.number("links_up", 18) && !card.number("mig"));
    if (link >= 18) return NVML_ERROR_INVALID_ARGUMENT;
    return link < card.number("links", 18) && link >= card.number("first_link") ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

// The links lead to NVSwitches, unless `no_switch` is set.
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type) {
    ON_BOARD("nvlink");
    *type = card.number("no_switch") ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH;
    return link < card.number("links_up", 18) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

// The setting behind a field, or null where this chip or driver lacks it. Errors are on link 3.
static const char *setting_of(const nvmlFieldValue_t &field, Card card) {
    bool has_links = card.number("links", 18) && card.text("lacks").find("nvlink") == string::npos;
    bool is_blackwell = card.number("chip", 90) >= 100;
    auto on_link = [&](bool exists, const char *setting) {
        return !(has_links && exists) ? nullptr : field.scopeId == 3 ? setting : "zero";
    };
    switch (field.fieldId) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT: return has_links ? "links" : "zero";
    case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: return on_link(!is_blackwell, "link_failures");
    case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: return on_link(!is_blackwell, "link_crc");
    case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: return on_link(!is_blackwell, "zero");
    case NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS: return on_link(is_blackwell, "link_integrity");
    case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS: return on_link(is_blackwell, "link_recoveries");
    case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS: return on_link(is_blackwell, "link_failures");
#ifndef R470
    case NVML_FI_DEV_RESET_STATUS: return "reset_required";
    case NVML_FI_DEV_DRAIN_AND_RESET_STATUS: return "drain_and_reset";
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: return "recovery_action";
#endif
    }
    return nullptr;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    ON_BOARD("fields");
    for (auto *field = fields; field < fields + count; field++) {
        const char *setting = setting_of(*field, card);
        field->nvmlReturn = setting ? ANSWER(setting) : NVML_ERROR_NOT_SUPPORTED;
        field->value.ullVal = ~0ull;  // what a field's type does not cover is garbage
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        if (setting) field->value.uiVal = card.counter(setting, string(setting) == "links" ? 18 : 0);
    }
    return NVML_SUCCESS;
}

#ifndef R470
CLOCK_REASONS(CurrentClocksEventReasons, 535)

#define VERSIONED(result, expected) \
    if ((result)->version != expected) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *reading) {
    SINCE(565);
    ON_BOARD("temperature");
    VERSIONED(reading, nvmlTemperature_v1);
    reading->temperature = card.number("celsius", 35);
    return ANSWER("celsius");
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *reading) {
    SINCE(570);
    ON_BOARD("temperature");
    VERSIONED(reading, nvmlMarginTemperature_v1);
    reading->marginTemperature = card.number("margin");
    return card.text("margin").empty() ? NVML_ERROR_NOT_SUPPORTED : ANSWER("margin");
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status) {
    SINCE(535);
    ON_BOARD("ecc");
    VERSIONED(status, nvmlEccSramErrorStatus_v1);
    status->bThresholdExceeded = card.number("sram_worn");
    return ANSWER("sram_worn");
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t *status) {
    SINCE(580);
    ON_BOARD("ecc");
    VERSIONED(status, nvmlRepairStatus_v1);
    status->bChannelRepairPending = card.number("channel_repair");
    status->bTpcRepairPending = card.number("tpc_repair");
    return ANSWER("channel_repair");
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device, nvmlUnrepairableMemoryStatus_v1_t *status) {
    SINCE(580);
    ON_BOARD("ecc");
    status->bUnrepairableMemory = card.number("unrepairable");
    return ANSWER("unrepairable");
}

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t device, unsigned *node) {
    SINCE(550);
    ON_BOARD("numa");
    *node = card.number("numa_node");
    return *node ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
    SINCE(525);
    ON_BOARD("fabric");
    info->state = card.number("fabric", NVML_GPU_FABRIC_STATE_COMPLETED);
    info->status = (nvmlReturn_t)card.number("fabric_status");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    SINCE(550);
    ON_BOARD("fabric");
    if (info->version != nvmlGpuFabricInfo_v2) {
        VERSIONED(info, nvmlGpuFabricInfo_v3);
        if (card.text("fabric_summary").empty()) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;  // as in older drivers
        info->healthSummary = card.number("fabric_summary");
    }
    memset(info->clusterUuid, card.number("fabric_cluster"), sizeof info->clusterUuid);
    info->cliqueId = card.number("fabric_clique");
    info->state = card.number("fabric", NVML_GPU_FABRIC_STATE_COMPLETED);
    info->status = (nvmlReturn_t)card.number("fabric_status");
    info->healthMask = card.number("fabric_health");
    return NVML_SUCCESS;
}
#endif
