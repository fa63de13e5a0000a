// libamdhip64.so.6, after hip_runtime_api.h and the sources of ROCm 6.4. Launches are asynchronous, and their
// errors stick. It is stricter than the real one in that a thread must choose its device.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "amd.h"

struct Device {
    Heap heap;
    int ordinal;
    bool has_queue = false;
    std::set<int> peers;
    hipError_t sticky = hipSuccess;
    std::vector<std::function<void()>> queue, unblocked;  // of the default stream, and of the others
};
struct ihipModule_t {
    Device *device;
    string code;  // empty if the simulated hiprtc made it
};
struct ihipModuleSymbol_t {
    Device *device;
    string name;
};
struct ihipStream_t {
    Device *device;
};
struct ihipEvent_t {
    Device *device;
    double seconds = -1;
};

static pid_t started_in;
static std::vector<Device> devices;
static thread_local Device *current;

static bool may_open(const string &node) { return access((folder() + "/root/dev/" + node).c_str(), R_OK | W_OK) == 0; }

// ROCr stops at a repeated entry, and HIP drops it. Both stop at any other bad entry.
static std::vector<Card> filtered(const std::vector<Card> &cards, const char *value, bool is_rocr) {
    if (!value) return cards;
    std::vector<Card> left;
    std::set<size_t> seen;
    for (string entry : split(value, ',')) {
        if (is_rocr) entry.erase(std::remove(entry.begin(), entry.end(), ' '), entry.end());
        std::vector<size_t> matches;
        for (size_t i = 0; i < cards.size(); i++)
            if (entry == std::to_string(i) || (entry.size() > 4 && ("GPU-" + cards[i].text("unique_id")).rfind(entry, 0) == 0))
                matches.push_back(i);
        if (matches.empty() || (is_rocr && (matches.size() > 1 || seen.count(matches[0])))) break;
        if (seen.insert(matches[0]).second) left.push_back(cards[matches[0]]);
    }
    return left;
}

static string chip_of(Card card) {
    unsigned major, minor, stepping;
    const char *override = getenv("HSA_OVERRIDE_GFX_VERSION");
    if (!override || sscanf(override, "%u.%u.%u", &major, &minor, &stepping) != 3) return card.text("chip");
    char name[40];
    snprintf(name, sizeof name, "gfx%u%x%x", major, minor, stepping);
    return name;
}

// KFD's folder for this process. libroot removes it when the process has ended.
static void tell_kfd(const string &file, u64 value) {
    std::filesystem::path process = folder() + "/root/sys/class/kfd/kfd/proc/" + std::to_string(getpid());
    std::error_code ignored;
    std::filesystem::create_directories((process / file).parent_path(), ignored);
    std::ofstream(process / "simulated");
    std::ofstream(process / file) << value << "\n";
}

static void tell_usage(Device &device) {
    u64 context = device.has_queue ? 150 * MIB : 0;
    tell_kfd("vram_" + device.heap.card.text("gpu_id"), context + device.heap.in_use);
}

static u64 free_bytes(Device &device) {
    Card card = device.heap.card;
    return card.number("total") - card.number("used") - device.heap.in_use;
}

static hipError_t enter_device(const char *call, bool needs_queue) {
    if (started_in != getpid() || !current) return hipErrorNotInitialized;
    Card card = current->heap.card;
    auto planted = (hipError_t)card.enter(call);
    if (planted == 214 || planted == 700 || planted == 719) current->sticky = planted;
    if (needs_queue && !current->has_queue && !planted) {
        current->has_queue = true;
        tell_kfd("queues/" + std::to_string(current->ordinal) + "/gpuid", card.number("gpu_id"));
        tell_usage(*current);
    }
    return current->sticky ? current->sticky : planted;
}

static void drain(std::vector<std::function<void()>> &queue = current->queue) {
    for (auto &work : queue) work(), current->heap.settle();
    queue.clear();
}

#define OF_DEVICE(ordinal)                                                           \
    if (started_in != getpid()) return hipErrorNotInitialized;                       \
    if (ordinal < 0 || ordinal >= (int)devices.size()) return hipErrorInvalidDevice; \
    Card card = devices[ordinal].heap.card;                                          \
    ENTER(card, hipError_t)
#define ON_CURRENT(needs_queue)                                                     \
    if (hipError_t failure = enter_device(__func__, needs_queue)) return failure;   \
    [[maybe_unused]] Heap &heap = current->heap;                                    \
    [[maybe_unused]] Card card = heap.card

// For the simulated rocBLAS.
Heap &current_heap() { return current->heap; }
void enqueue(hipStream_t stream, std::function<void()> work) { (stream ? current->unblocked : current->queue).push_back(work); }

// A GPU that is `unlisted` is in sysfs, but the runtime omits it.
hipError_t hipInit(unsigned flags) {
    ENTER(DRIVER, hipError_t);
    if (flags || started_in) return flags || started_in != getpid() ? hipErrorInvalidValue : hipSuccess;
    std::vector<Card> cards;
    for (int i = 0; i < DRIVER.number("count") && may_open("kfd"); i++)
        if (Card card{"amd", i}; may_open("dri/renderD" + card.text("minor")) && !card.number("unlisted")) cards.push_back(card);
    const char *inner = getenv("HIP_VISIBLE_DEVICES");
    cards = filtered(filtered(cards, getenv("ROCR_VISIBLE_DEVICES"), true), inner ? inner : getenv("CUDA_VISIBLE_DEVICES"), false);
    if (cards.empty()) return hipErrorNoDevice;
    devices.resize(cards.size());
    for (size_t i = 0; i < cards.size(); i++) devices[i].heap.card = cards[i], devices[i].ordinal = i, tell_usage(devices[i]);
    started_in = getpid();
    return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int *version) {
    ENTER(DRIVER, hipError_t);
    *version = 60342134;
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
    ENTER(DRIVER, hipError_t);
    *count = devices.size();
    return devices.empty() ? hipErrorNoDevice : hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int ordinal) {
    OF_DEVICE(ordinal);
    memset(properties, 0x5A, sizeof *properties);
    snprintf(properties->name, sizeof properties->name, "%s", card.text("name").c_str());
    string chip = chip_of(card), features = chip.size() == 6 ? ":sramecc+:xnack-" : "";
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", (chip + features).c_str());
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *address, int length, int ordinal) {
    OF_DEVICE(ordinal);
    string pci = card.text("pci");
    pci.back() += card.number("partition");
    snprintf(address, length, "%s", pci.c_str());
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int ordinal) {
    OF_DEVICE(ordinal);
    switch (attribute) {
    case hipDeviceAttributeIntegrated: *value = card.number("integrated"); break;
    case hipDeviceAttributeL2CacheSize: *value = 2 * MIB; break;
    case hipDeviceAttributeMultiprocessorCount: *value = card.number("sms"); break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = 64 << 10; break;
    default: return hipErrorInvalidValue;
    }
    return hipSuccess;
}

hipError_t hipSetDevice(int ordinal) {
    OF_DEVICE(ordinal);
    current = &devices[ordinal];
    return hipSuccess;
}

hipError_t hipDeviceSynchronize() {
    ON_CURRENT(false);
    drain(current->unblocked), drain();
    return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    ON_CURRENT(true);
    *stream = new ihipStream_t{current};
    return flags == hipStreamNonBlocking ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    ON_CURRENT(false);
    *event = new ihipEvent_t{current};
    return flags ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    ON_CURRENT(true);
    if (event->device != current || (stream && stream->device != current)) return hipErrorInvalidHandle;
    event->seconds = -1;
    enqueue(stream, [=, &heap] { event->seconds = heap.seconds; });
    return hipSuccess;
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) {
    ON_CURRENT(false);
    *milliseconds = 1000 * (end->seconds - start->seconds);
    return start->seconds < 0 || end->seconds < 0 ? hipErrorNotReady : hipSuccess;
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
    ON_CURRENT(false);
    *free = free_bytes(*current), *total = card.number("total");
    return hipSuccess;
}

hipError_t hipMalloc(void **address, size_t size) {
    ON_CURRENT(false);
    if (!size) return hipErrorInvalidValue;
    *address = size > free_bytes(*current) ? nullptr : heap.allocate(size);
    return *address ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipFree(void *address) {
    ON_CURRENT(false);
    drain(current->unblocked), drain();
    return heap.release(address) ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, const void *from, size_t size) {
    ON_CURRENT(true);
    if (!heap.holds(to, size)) return hipErrorInvalidValue;
    drain(), heap.copy(to, from, size, "upload");
    return hipSuccess;
}

hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) {
    ON_CURRENT(true);
    if (!heap.holds(from, size)) return hipErrorInvalidValue;
    drain(), heap.copy(to, from, size, "download");
    return hipSuccess;
}

static hipError_t queue_copy(hipStream_t stream, void *to, const void *from, size_t size, const char *way, bool is_valid) {
    Heap &heap = current->heap;
    if (is_valid) enqueue(stream, [=, &heap] { heap.copy(to, from, size, way); });
    return is_valid ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size) {
    ON_CURRENT(true);
    return queue_copy(nullptr, to, from, size, "within", heap.holds(to, size) && heap.holds(from, size));
}

static std::map<const void *, size_t> pinned;

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void *from, size_t size, hipStream_t stream) {
    ON_CURRENT(true);
    return queue_copy(stream, to, from, size, "upload", heap.holds(to, size) && pinned[from] >= size);
}

hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
    ON_CURRENT(true);
    return queue_copy(stream, to, from, size, "download", heap.holds(from, size) && pinned[to] >= size);
}

hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) {
    ON_CURRENT(false);
    pinned[*address = memset(malloc(size), 0xA5, size)] = size;
    return flags ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipHostFree(void *address) {
    ON_CURRENT(false);
    pinned.erase(address), free(address);
    return hipSuccess;
}

hipError_t hipDeviceCanAccessPeer(int *can, int ordinal, int peer) {
    OF_DEVICE(ordinal);
    *can = ordinal != peer && card.number("peer_access", 1) && devices.at(peer).heap.card.number("peer_access", 1);
    return hipSuccess;
}

hipError_t hipExtGetLinkTypeAndHopCount(int ordinal, int peer, uint32_t *type, uint32_t *hops) {
    OF_DEVICE(ordinal);
    *type = card.number("pcie_only") || devices.at(peer).heap.card.number("pcie_only") ? 2 : 4, *hops = 1;
    return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
    ON_CURRENT(false);
    if (flags) return hipErrorInvalidValue;
    if (peer == current->ordinal || !card.number("peer_access", 1)) return hipErrorInvalidDevice;
    return current->peers.insert(peer).second ? hipSuccess : hipErrorPeerAccessAlreadyEnabled;
}

hipError_t hipDeviceDisablePeerAccess(int peer) {
    ON_CURRENT(false);
    return current->peers.erase(peer) ? hipSuccess : hipErrorPeerAccessNotEnabled;
}

hipError_t hipMemcpyPeer(void *to, int receiver, const void *from, int sender, size_t size) {
    ON_CURRENT(true);
    Heap *ours = &devices.at(receiver).heap, *theirs = &devices.at(sender).heap;
    if (!ours->holds(to, size) || !theirs->holds(from, size)) return hipErrorInvalidValue;
    enqueue(nullptr, [=] { ours->receive(to, from, size, *theirs); });
    return hipSuccess;
}

// The real hiprtc's code is accepted too, and then a kernel has to be in the module that is asked for it.
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    ON_CURRENT(false);
    auto *header = (const Elf64_Ehdr *)image;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG)) return hipErrorInvalidImage;
    if ((header->e_flags & 0xFF) != MACHINES.at(chip_of(card))) return hipErrorNoBinaryForGpu;
    *module = new ihipModule_t{current, string((const char *)image, header->e_shoff)};
    return hipSuccess;
}

static void *from_kernels(Card card, const char *name) {
    string chip = chip_of(card), family = chip == "gfx942" || chip == "gfx90a" ? chip : "gfx1100";
    return dlsym(dlopen((string(KERNELS) + "/" + family + ".so").c_str(), RTLD_NOW), name);
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    ON_CURRENT(false);
    if (module->device != current) return hipErrorInvalidHandle;
    bool is_in_module = module->code.empty() || module->code.find(name + string(".kd")) != string::npos;
    if (!is_in_module || !((bool (*)(const char *))from_kernels(card, "has_kernel"))(name)) return hipErrorNotFound;
    *function = new ihipModuleSymbol_t{current, name};
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared_bytes, hipStream_t stream, void **parameters,
                                 void **extra) {
    ON_CURRENT(true);
    if (function->device != current || (stream && stream->device != current)) return hipErrorInvalidHandle;
    if (!grid_x || !block_x || block_x > 256 || grid_y * grid_z * block_y * block_z != 1 || shared_bytes > 64 << 10 || parameters ||
        extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END ||
        *(size_t *)extra[3] != sizeof(pf_args))
        return hipErrorInvalidValue;
    pf_args args = *(pf_args *)extra[1];
    bool reads_peer = false;
    for (int peer : current->peers) reads_peer = reads_peer || devices[peer].heap.holds((void *)args.out, 1);
    for (pf_u64 address : {reads_peer ? 0 : args.out, args.a, args.b, args.units})
        if (address && !heap.holds((void *)address, 1)) dprintf(2, "Memory access fault by GPU node\n"), abort();
    auto run = (void (*)(const Card &, const string &, const pf_args &, unsigned, unsigned, unsigned))from_kernels(card, "run_kernel");
    enqueue(stream, [=, &heap] {
        run(card, function->name, args, grid_x, block_x, shared_bytes);
        after_kernel(heap, function->name, args);
    });
    return hipSuccess;
}
