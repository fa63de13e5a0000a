// libcuda.so.1, after cuda.h. Launches are asynchronous, their errors stick, and memory
// calls need a current context.
#include <cuda.h>

#include <functional>
#include <set>

#include "cuda_kernels.h"
#include "nvidia.h"

struct CUmod_st {
    string ptx;
};
struct CUfunc_st {
    string name;
    size_t parameter_bytes;
    unsigned most_shared_bytes = 48 << 10;
};
struct CUstream_st {
    CUcontext context;
};
struct CUevent_st {
    CUcontext context;
    double seconds = -1;
};
struct CUctx_st {
    Heap heap;
    int retained = 0;
    bool is_held_by_runtime = false;
    std::set<CUcontext> peers;
    CUresult sticky = CUDA_SUCCESS;
    std::vector<std::function<void()>> queue;
    std::vector<std::function<void()>> unblocked;  // of the streams that no copy waits for
};

static pid_t started_in;
static std::vector<int> visible;
static std::map<int, CUctx_st> contexts;
static thread_local CUcontext current;

static bool is_sticky(int code) {
    return code == 214 || code == 220 || code == 226 || code == 700 || code == 702 || (code >= 714 && code <= 719);
}

// An invalid entry ends the list, and a repeated one empties it. An index is read as strtoul
// reads it. A GPU that has dropped out, or is split into no instances, is not counted. Nor is an
// `unlisted` one, which NVML alone has.
static CUresult read_visibility() {
    std::vector<int> present;
    for (int i = 0; i < DRIVER.number("count"); i++)
        if (!gpu(i).number("dropped") && !gpu(i).number("no_instance") && !gpu(i).number("unlisted") && !gpu(i).number("absent"))
            present.push_back(i);
    const char *variable = getenv("CUDA_VISIBLE_DEVICES");
    if (!variable) visible = present;
    for (auto &entry : split(variable ? variable : "", ',')) {
        std::vector<int> matches;
        char *end;
        unsigned long index = strtoul(entry.c_str(), &end, 10);
        if (end != entry.c_str() && index < present.size()) matches.push_back(present[index]);
        for (int i : present)
            if (entry.size() > 4 && uuid_of(gpu(i)).rfind(entry, 0) == 0) matches.push_back(i);
        if (matches.size() != 1) break;
        visible.push_back(matches[0]);
    }
    if (std::set(visible.begin(), visible.end()).size() < visible.size()) return CUDA_ERROR_INVALID_DEVICE;
    return visible.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

static CUresult enter_context(const char *call) {
    if (started_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    if (!current || !current->retained) return CUDA_ERROR_INVALID_CONTEXT;
    auto planted = (CUresult)current->heap.card.enter(call);
    if (is_sticky(planted)) current->sticky = planted;
    return current->sticky ? current->sticky : planted;
}

static void drain(std::vector<std::function<void()>> &queue = current->queue) {
    for (auto &work : queue) work(), current->heap.settle();
    queue.clear();
}

static int most_shared_bytes(Card card) {
    int chip = card.number("chip", 90);
    return (chip >= 90 ? 227 : chip >= 80 ? 99 : chip >= 70 ? 64 : 48) << 10;
}

#define ON_DEVICE(device)                                                              \
    if (started_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;                     \
    if (device < 0 || device >= (int)visible.size()) return CUDA_ERROR_INVALID_DEVICE; \
    Card card = gpu(visible[device]);                                                  \
    ENTER(card, CUresult)
#define IN_CONTEXT                                                \
    if (CUresult failure = enter_context(__func__)) return failure; \
    [[maybe_unused]] Heap &heap = current->heap;                  \
    [[maybe_unused]] Card card = heap.card

// For the stand-in cuRAND, whose real twin reaches the driver through a private table.
Heap *current_heap() { return current && current->retained ? &current->heap : nullptr; }
// cuRAND and cuBLAS contain a CUDA runtime, which retains the primary context until the process ends.
void retain_for_runtime() { current->is_held_by_runtime = true; }
void break_context(int code) { current->sticky = (CUresult)code; }
void enqueue(std::function<void()> work) { current->queue.push_back(work); }
void enqueue(CUstream stream, std::function<void()> work) { (stream ? current->unblocked : current->queue).push_back(work); }

CUresult cuInit(unsigned flags) {
    ENTER(DRIVER, CUresult);
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (DRIVER.number("confidential") && !DRIVER.number("confidential_ready")) return CUDA_ERROR_SYSTEM_NOT_READY;
    if (started_in) return started_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    visible.clear();
    if (CUresult failure = read_visibility()) return failure;
    started_in = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(DRIVER, CUresult);
    *version = DRIVER.number("version", 12080);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **text) {
    static string message = DRIVER.text("message");
    *text = message.empty() ? nullptr : message.c_str();
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
    if (started_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    ENTER(DRIVER, CUresult);
    *count = visible.size();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ON_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ON_DEVICE(device);
    snprintf(name, length, "%s", card.text("name", "NVIDIA H100 80GB HBM3").c_str());
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ON_DEVICE(device);
    string digits;
    for (auto &group : split(card.text("uuid"), '-')) digits += group;
    for (int i = 0; i < 16; i++) uuid->bytes[i] = (char)stoi(digits.substr(2 * i, 2), nullptr, 16);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int length, CUdevice device) {
    ON_DEVICE(device);
    snprintf(address, length, "%s", card.text("pci").c_str());
    for (; *address; address++) *address = (char)toupper(*address);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ON_DEVICE(device);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = card.number("sms", 132); break;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = card.number("integrated"); break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = card.number("compute_mode"); break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = card.number("memory_khz", 2619000); break;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = card.number("bus_bits", 5120); break;
    // An H100 has 50 MiB, but sweeping past that would slow down every test.
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = card.number("l2", 2 * MIB); break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = most_shared_bytes(card); break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = card.number("chip", 90) / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = card.number("chip", 90) % 10; break;
    case CU_DEVICE_ATTRIBUTE_NUMA_CONFIG: *value = card.number("numa_node") != 0; break;
    case CU_DEVICE_ATTRIBUTE_NUMA_ID: *value = card.number("numa_node", -1); break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ON_DEVICE(device);
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    *context = &contexts[device];
    if (!(*context)->retained && !(*context)->is_held_by_runtime) {
        if (card.number("compute_mode") == CU_COMPUTEMODE_PROHIBITED) return CUDA_ERROR_UNKNOWN;
        if (card.number("compute_mode") == CU_COMPUTEMODE_EXCLUSIVE_PROCESS && card.used(CONTEXT_BYTES))
            return CUDA_ERROR_DEVICE_UNAVAILABLE;
        if (free_bytes(card) < CONTEXT_BYTES) return CUDA_ERROR_OUT_OF_MEMORY;
        (*context)->heap.card = card;
        card.make_context();
    }
    (*context)->retained++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ON_DEVICE(device);
    if (!contexts[device].retained) return CUDA_ERROR_INVALID_CONTEXT;
    if (--contexts[device].retained) return CUDA_SUCCESS;
    if (contexts[device].heap.in_use) card.log("leak");
    if (!contexts[device].is_held_by_runtime) card.drop_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (context) ENTER(context->heap.card, CUresult);
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    IN_CONTEXT;
    drain(current->unblocked), drain();
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    *stream = new CUstream_st{current};
    return flags == CU_STREAM_NON_BLOCKING ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    *event = new CUevent_st{current};
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT;
    if (event->context != current || (stream && stream->context != current)) return CUDA_ERROR_INVALID_HANDLE;
    event->seconds = -1;
    enqueue(stream, [=, &heap] { event->seconds = heap.seconds; });
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    IN_CONTEXT;
    *milliseconds = 1000 * (end->seconds - start->seconds);
    return start->seconds < 0 || end->seconds < 0 ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_CONTEXT;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > most_shared_bytes(card))
        return CUDA_ERROR_INVALID_VALUE;
    function->most_shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
    IN_CONTEXT;
    *free = free_bytes(card) + card.number("pooled") - heap.in_use;  // what NVML alone counts as used
    *total = total_bytes(card) - reserved_bytes(card);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    *address = heap.in_use + size > free_bytes(card) ? 0 : (CUdeviceptr)heap.allocate(size);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    IN_CONTEXT;
    drain(current->unblocked), drain();
    return heap.release((void *)address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    IN_CONTEXT;
    if (!heap.holds((void *)to, size)) return CUDA_ERROR_INVALID_VALUE;
    drain();
    heap.copy((void *)to, from, size, "upload");
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    IN_CONTEXT;
    if (!heap.holds((void *)from, size)) return CUDA_ERROR_INVALID_VALUE;
    drain();
    heap.copy(to, (void *)from, size, "download");
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
    IN_CONTEXT;
    if (!heap.holds((void *)to, size) || !heap.holds((void *)from, size)) return CUDA_ERROR_INVALID_VALUE;
    enqueue([=, &heap] { heap.copy((void *)to, (void *)from, size, "within"); });
    return CUDA_SUCCESS;
}

static std::map<const void *, size_t> pinned;

// The real driver accepts pageable memory too, but then the copy is not asynchronous.
static CUresult queue_copy(void *to, const void *from, size_t size, CUstream stream, bool is_upload) {
    Heap &heap = current->heap;
    auto found = pinned.find(is_upload ? from : to);
    if (found == pinned.end() || found->second < size || !heap.holds(is_upload ? to : from, size)) return CUDA_ERROR_INVALID_VALUE;
    enqueue(stream, [=, &heap] { heap.copy(to, from, size, is_upload ? "upload" : "download"); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    IN_CONTEXT;
    return queue_copy((void *)to, from, size, stream, true);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    IN_CONTEXT;
    return queue_copy(to, (void *)from, size, stream, false);
}

CUresult cuMemAllocHost_v2(void **address, size_t size) {
    IN_CONTEXT;
    heap.note_pinning();
    *address = memset(malloc(size), 0xA5, size);
    pinned[*address] = size;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    IN_CONTEXT;
    pinned.erase(address);
    free(address);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    ON_DEVICE(device);
    *can = device != peer && card.number("peer_access", 1) && gpu(visible.at(peer)).number("peer_access", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice device, CUdevice peer) {
    ON_DEVICE(device);
    if (device == peer) return CUDA_ERROR_INVALID_DEVICE;
    *value = !card.number("pcie_only") && !gpu(visible.at(peer)).number("pcie_only");
    return attribute == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    IN_CONTEXT;
    if (flags || peer == current) return CUDA_ERROR_INVALID_VALUE;
    if (!card.number("peer_access", 1)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    return current->peers.insert(peer).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
    IN_CONTEXT;
    return current->peers.erase(peer) ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext ours, CUdeviceptr from, CUcontext theirs, size_t size) {
    IN_CONTEXT;
    if (!ours->heap.holds((void *)to, size) || !theirs->heap.holds((void *)from, size)) return CUDA_ERROR_INVALID_VALUE;
    enqueue([=] { ours->heap.receive((void *)to, (void *)from, size, theirs->heap); });
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    const char *version = strstr((const char *)image, "\n.version ");
    const char *target = strstr((const char *)image, "\n.target sm_");
    if (!version || !target) return CUDA_ERROR_INVALID_IMAGE;
    if (atof(version + 10) > atof(card.text("ptx", "8.7").c_str())) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    if (atoi(target + 12) > card.number("chip", 90)) return CUDA_ERROR_INVALID_PTX;
    *module = new CUmod_st{(const char *)image};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    size_t entry = module->ptx.find(".entry " + string(name) + "(");
    if (entry == string::npos) return CUDA_ERROR_NOT_FOUND;
    *function = new CUfunc_st{name, (size_t)atoi(&module->ptx[module->ptx.find('[', entry) + 1])};
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    IN_CONTEXT;
    if (stream && stream->context != current) return CUDA_ERROR_INVALID_HANDLE;
    if (shared_bytes > function->most_shared_bytes) return CUDA_ERROR_INVALID_VALUE;
    if (!grid_x || !block_x || block_x > 1024 || grid_y * grid_z * block_y * block_z != 1 || !parameters == !extra)
        return CUDA_ERROR_INVALID_VALUE;
    void *buffer = parameters ? parameters[0] : nullptr;
    size_t size = parameters ? function->parameter_bytes : 0;
    for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
        if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *(size_t *)extra[1];
    }
    if (!buffer || size != function->parameter_bytes || size != sizeof(pf_args))
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    pf_args args = *(pf_args *)buffer;
    bool reads_peer = false;
    for (CUcontext peer : current->peers) reads_peer = reads_peer || peer->heap.holds((void *)args.out, 1);
    for (pf_u64 address : {reads_peer ? 0 : args.out, args.a, args.b, args.units}) {
        if (address && !heap.holds((void *)address, 1)) {
            current->sticky = CUDA_ERROR_ILLEGAL_ADDRESS;  // which the next call reports
            return CUDA_SUCCESS;
        }
    }
    enqueue(stream, [=, &heap] {
        bool is_misread = reads_peer && card.number("bad_peer_reads");
        if (is_misread) *(char *)args.out ^= 1;
        run_grid(RUNNERS.at(function->name), card, function->name, args, grid_x, block_x, shared_bytes);
        if (is_misread) *(char *)args.out ^= 1;
        after_kernel(heap, function->name, args);
    });
    return CUDA_SUCCESS;
}
