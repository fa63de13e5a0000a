// NVML's readings of a board. Each is a setting, and `lacks` lists the groups that a card has not.
#pragma once

#define ON_BOARD(group)                                          \
    ON_DEVICE;                                                   \
    if (device->is_instance) return NVML_ERROR_INVALID_ARGUMENT; \
    if (card.text("lacks").find(group) != string::npos) return NVML_ERROR_NOT_SUPPORTED

#define READING(name, group, Type, setting, usual)                      \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, Type *value) { \
        ON_BOARD(group);                                                \
        *value = (Type)card.number(setting, usual);                     \
        return NVML_SUCCESS;                                            \
    }
#define READING_OF(name, group, Which, setting, usual)                             \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, Which, unsigned *value) { \
        ON_BOARD(group);                                                           \
        *value = card.number(setting, usual);                                      \
        return NVML_SUCCESS;                                                       \
    }

READING(PersistenceMode, "persistence", nvmlEnableState_t, "persistent", 1)
READING(CurrPcieLinkWidth, "pcie", unsigned, "width", 16)
READING(MaxPcieLinkWidth, "pcie", unsigned, "most_width", 16)
READING(CurrPcieLinkGeneration, "pcie", unsigned, "generation", 5)
READING(MaxPcieLinkGeneration, "pcie", unsigned, "most_generation", 5)
READING(PcieReplayCounter, "pcie", unsigned, "replays", 0)
READING(PowerUsage, "power", unsigned, "milliwatts", 70000)
READING(EnforcedPowerLimit, "power", unsigned, "milliwatt_limit", 700000)
READING(CurrentClocksThrottleReasons, "throttle", u64, "throttle", nvmlClocksEventReasonGpuIdle)
READING_OF(ClockInfo, "clocks", nvmlClockType_t, "mhz", 345)
READING_OF(Temperature, "temperature", nvmlTemperatureSensors_t, "celsius", 35)
READING_OF(TemperatureThreshold, "temperature", nvmlTemperatureThresholds_t, "slows_at", 89)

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
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t span,
                                         u64 *count) {
    ON_BOARD("ecc");
    string setting = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected" : "uncorrected";
    *count = card.counter(span == NVML_AGGREGATE_ECC ? "lifetime_" + setting : setting);
    return card.number("ecc", 1) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

// Rows are remapped from Ampere on, but cannot be read while there are MIG instances.
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) {
    ON_BOARD("ecc");
    *corrected = 0, *uncorrected = card.number("retired");
    *pending = card.number("repair_pending"), *failed = card.number("repair_failed");
    return card.number("chip", 90) < 80 || card.number("mig") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t *pending) {
    ON_BOARD("ecc");
    *pending = (nvmlEnableState_t)card.number("repair_pending");
    return card.number("chip", 90) < 80 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, nvmlPageRetirementCause_t cause, unsigned *count, u64 *) {
    ON_BOARD("ecc");
    unsigned room = *count;
    *count = cause == NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR ? card.number("retired") : 0;
    return room < *count ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
    ON_BOARD("nvlink");
    *active = (nvmlEnableState_t)(link < card.number("links_up", 18));
    return link < 18 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    ON_BOARD("fields");
    for (auto *field = fields; field < fields + count; field++) {
        const char *setting = nullptr;
        switch (field->fieldId) {
        case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: setting = field->scopeId == 3 ? "link_recoveries" : "zero"; break;
        case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: setting = field->scopeId == 3 ? "link_crc" : "zero"; break;
        case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: setting = "zero"; break;
#ifndef R470
        case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: setting = "recovery_action"; break;
#endif
        }
        field->nvmlReturn = setting ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        field->value.ullVal = ~0ull;  // what a field's type does not cover is garbage
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        if (setting) field->value.uiVal = card.number(setting);
    }
    return NVML_SUCCESS;
}

#ifndef R470
READING(CurrentClocksEventReasons, "throttle", u64, "throttle", nvmlClocksEventReasonGpuIdle)

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *reading) {
    ON_BOARD("temperature");
    reading->temperature = card.number("celsius", 35);
    return reading->version == nvmlTemperature_v1 ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status) {
    ON_BOARD("ecc");
    status->bThresholdExceeded = card.number("sram_worn");
    return status->version == nvmlEccSramErrorStatus_v1 ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    ON_BOARD("fabric");
    if (info->version != nvmlGpuFabricInfo_v2 && info->version != nvmlGpuFabricInfo_v3)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    info->state = card.number("fabric", NVML_GPU_FABRIC_STATE_COMPLETED);
    info->status = (nvmlReturn_t)card.number("fabric_status");
    return NVML_SUCCESS;
}
#endif
