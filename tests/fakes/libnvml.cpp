// libnvidia-ml.so.1, after nvml.h. It ignores CUDA_VISIBLE_DEVICES, as the real one does.
// Built with -DR470, it lacks the functions that R470 lacks. The setting `driver` hides newer ones.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "nvidia.h"

struct nvmlDevice_st {
    Card card;
    bool is_instance;  // of MIG
};

static bool started;

#define ON_DEVICE                                   \
    if (!started) return NVML_ERROR_UNINITIALIZED;  \
    if (!device) return NVML_ERROR_INVALID_ARGUMENT; \
    Card card = device->card;                       \
    ENTER(card, nvmlReturn_t);                      \
    if (int code = card.number("nvml_error")) return (nvmlReturn_t)code

#define SINCE(release) \
    if (atoi(DRIVER.text("driver", "999").c_str()) < release) return NVML_ERROR_FUNCTION_NOT_FOUND

nvmlReturn_t nvmlInitWithFlags(unsigned) {
    ENTER(DRIVER, nvmlReturn_t);
    started = true;
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t) { return "an NVML error"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    ENTER(DRIVER, nvmlReturn_t);
    snprintf(version, length, "%s", DRIVER.text("driver", "570.86.15").c_str());
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *name, unsigned length) {
    string known = DRIVER.text("process." + std::to_string(pid));
    snprintf(name, length, "%s", known.c_str());
    return known.empty() ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

// It visits the GPUs in turn, so nvml.h lets it fail for any one that is lost.
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    if (!started) return NVML_ERROR_UNINITIALIZED;
    for (int i = 0; i < DRIVER.number("count"); i++) {
        if (gpu(i).number("dropped") == NVML_ERROR_GPU_IS_LOST) return NVML_ERROR_GPU_IS_LOST;
        if (uuid_of(gpu(i)) != uuid) continue;
        ENTER(gpu(i), nvmlReturn_t);
        *device = new nvmlDevice_st{gpu(i), gpu(i).number("mig") != 0};
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *device) {
    if (!started) return NVML_ERROR_UNINITIALIZED;
    for (int i = 0; i < DRIVER.number("count"); i++) {
        if (strcasecmp(gpu(i).text("pci").c_str(), address)) continue;
        ENTER(gpu(i), nvmlReturn_t);
        *device = new nvmlDevice_st{gpu(i), false};
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    if (!started) return NVML_ERROR_UNINITIALIZED;
    ENTER(DRIVER, nvmlReturn_t);
    *count = boards().size();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (!started) return NVML_ERROR_UNINITIALIZED;
    if (index >= boards().size()) return NVML_ERROR_INVALID_ARGUMENT;
    index = boards()[index];
    ENTER(gpu(index), nvmlReturn_t);
    *device = new nvmlDevice_st{gpu(index), false};
    return (nvmlReturn_t)gpu(index).number("dropped");
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t device, nvmlDevice_t *board) {
    ON_DEVICE;
    *board = new nvmlDevice_st{card, false};
    return device->is_instance ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
    ON_DEVICE;
    *index = -1;
    for (int board : boards()) *index += board <= card.index;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    ON_DEVICE;
    *id = card.number("gpu_instance", 1);
    return device->is_instance ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    ON_DEVICE;
    *count = 7;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *instance) {
    ON_DEVICE;
    *instance = new nvmlDevice_st{card, true};
    return slot == 2 && !card.number("no_instance") ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    ON_DEVICE;
    if (device->is_instance) return NVML_ERROR_INVALID_ARGUMENT;
    if (card.lacks("mig")) return NVML_ERROR_NOT_SUPPORTED;
    *current = card.number("mig");
    *pending = card.number("mig_pending", *current);
    return NVML_SUCCESS;
}

// The memory and processes of a GPU that is split need privileges.
#define OWN_SHARE \
    ON_DEVICE;    \
    if (card.number("mig") && !device->is_instance) return NVML_ERROR_NO_PERMISSION

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    OWN_SHARE;
    if (card.number("integrated")) return NVML_ERROR_NOT_SUPPORTED;
    u64 total = total_bytes(card) - reserved_bytes(card);
    *memory = {total, free_bytes(card), total - free_bytes(card)};
    return NVML_SUCCESS;
}

static nvmlReturn_t list(const std::vector<Holder> &holders, unsigned *count, nvmlProcessInfo_t *processes) {
    unsigned room = *count;
    *count = holders.size();
    if (room < holders.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (auto holder : holders) *processes++ = {(unsigned)holder.pid, holder.bytes, ~0u, ~0u};
    return NVML_SUCCESS;
}

#define PROCESS_LISTS(version)                                                                             \
    extern "C" nvmlReturn_t nvmlDeviceGetComputeRunningProcesses##version(nvmlDevice_t device, unsigned *count, \
                                                                          nvmlProcessInfo_t *processes) {  \
        OWN_SHARE;                                                                                         \
        return list(card.holders(CONTEXT_BYTES), count, processes);                                        \
    }                                                                                                      \
    extern "C" nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses##version(nvmlDevice_t device, unsigned *count, \
                                                                           nvmlProcessInfo_t *processes) { \
        OWN_SHARE;                                                                                         \
        return list(card.processes("graphics"), count, processes);                                         \
    }                                                                                                      \
    extern "C" nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses##version(nvmlDevice_t device, unsigned *count, \
                                                                             nvmlProcessInfo_t *processes) { \
        OWN_SHARE;                                                                                         \
        return list(card.processes("mps_clients"), count, processes);                                      \
    }

PROCESS_LISTS(_v2)

#include "nvml_sensors.h"

#ifndef R470
PROCESS_LISTS(_v3)

nvmlReturn_t nvmlSystemGetConfComputeState(nvmlConfComputeSystemState_t *state) {
    if (!started) return NVML_ERROR_UNINITIALIZED;
    ENTER(DRIVER, nvmlReturn_t);
    *state = {};
    state->ccFeature = DRIVER.number("confidential");
    return NVML_SUCCESS;
}

// nvml.h does not say what this gives while the feature is off, so it gives "not ready" then.
nvmlReturn_t nvmlSystemGetConfComputeGpusReadyState(unsigned *is_accepting_work) {
    if (!started) return NVML_ERROR_UNINITIALIZED;
    ENTER(DRIVER, nvmlReturn_t);
    *is_accepting_work = DRIVER.number("confidential_ready");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    OWN_SHARE;
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (card.number("integrated")) return NVML_ERROR_NOT_SUPPORTED;
    *memory = {nvmlMemory_v2, total_bytes(card), reserved_bytes(card), free_bytes(card), card.used(CONTEXT_BYTES)};
    return NVML_SUCCESS;
}
#endif
