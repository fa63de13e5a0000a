// libascendcl.so, after acl.h. Copies do not wait for streams, and a device is set per thread.
// Built with -DCANN85, it has the id conversion that 8.5 added.
#include <acl/acl.h>

#include <list>
#include <set>

#include "ascend.h"

using Stream = std::vector<std::function<void()>>;

extern "C" int halIsPresent();  // so that the driver's library is needed to load this one

int live_descriptors;
bool is_deterministic;
static bool started;
static std::vector<int> visible;
static std::map<int, Heap> heaps;
static std::set<std::pair<int, int>> peer_access;  // from one card to another
static std::set<const void *> peer_memory;
static std::list<Stream> streams;
static thread_local Heap *current;
static thread_local string recent, handed_out;

int fail(int code, const string &message) {
    recent += message;
    return code;
}

Heap *current_heap() { return current; }

static Stream *find(void *handle) {
    for (auto &stream : streams)
        if (&stream == handle) return &stream;
    return nullptr;
}

bool enqueue(void *stream, std::function<void()> work) {
    if (find(stream)) find(stream)->push_back(work);
    return find(stream);
}

#define ON(card) \
    if (int planted = (card).enter(__func__)) return fail(planted, (card).text("message"))
#define ON_DEVICE(id)                                                                 \
    if (!started) return ACL_ERROR_UNINITIALIZE;                                      \
    if (id < 0 || id >= (int)visible.size()) return ACL_ERROR_RT_INVALID_DEVICEID;    \
    Card card = npu(visible[id]);                                                     \
    ON(card)
#define IN_CONTEXT                                  \
    if (!current) return ACL_ERROR_RT_CONTEXT_NULL; \
    Card card = current->card;                      \
    ON(card)

// Reading stops at the first other character or id out of range. Ids must ascend.
static std::vector<int> read_visibility() {
    std::vector<int> ids;
    const char *at = getenv("ASCEND_RT_VISIBLE_DEVICES");
    for (int i = 0; !at && i < DRIVER.number("count"); i++)
        if (!npu(i).number("unlisted")) ids.push_back(i);  // which DCMI alone has
    for (char *end; at && isdigit(*at); at = *end == ',' ? end + 1 : "") {
        int id = strtol(at, &end, 10);
        if (id >= DRIVER.number("count")) break;
        if (!ids.empty() && id <= ids.back()) return {};
        ids.push_back(id);
    }
    return ids;
}

aclError aclInit(const char *config) {
    ON(DRIVER);
    if (started) return ACL_ERROR_REPEAT_INITIALIZE;
    if (!halIsPresent() || !DRIVER.number("count")) return fail(ACL_ERROR_INTERNAL_ERROR, "get soc name failed");
    if (config && *config) {
        std::ifstream file(config);
        string first;
        char here[4096];
        if (!file) return ACL_ERROR_INVALID_FILE;
        if (file >> first && first[0] != '{') return ACL_ERROR_PARSE_FILE;
        // Any configuration starts the dump server, which asks for the working directory.
        if (!first.empty() && !getcwd(here, sizeof here)) return ACL_ERROR_INTERNAL_ERROR;
    }
    visible = read_visibility();
    started = true;
    return ACL_SUCCESS;
}

aclError aclFinalize() {
    ON(DRIVER);
    if (!started) return ACL_ERROR_REPEAT_FINALIZE;
    started = false;
    return ACL_SUCCESS;
}

const char *aclGetRecentErrMsg() {
    if (!current) recent += "\nEE1001: The argument is invalid. rtGetDevMsg execute failed, context pointer null";
    handed_out = recent;
    recent.clear();
    return handed_out.empty() ? nullptr : handed_out.c_str();
}

const char *aclrtGetSocName() {
    static string name = DRIVER.text("name", "Ascend910B4");
    return DRIVER.enter(__func__) ? nullptr : name.c_str();
}

aclError aclrtGetDeviceCount(uint32_t *count) {
    ON(DRIVER);
    *count = read_visibility().size();
    return *count ? ACL_SUCCESS : fail(ACL_ERROR_RT_NO_DEVICE, "EE2002: ASCEND_RT_VISIBLE_DEVICES is invalid");
}

#ifdef CANN85
aclError aclrtGetLogicDevIdByUserDevId(const int32_t user, int32_t *const logic) {
    ON_DEVICE(user);
    *logic = card.index;
    return ACL_SUCCESS;
}
#endif

aclError aclrtSetDevice(int32_t id) {
    ON_DEVICE(id);
    if (free_bytes(card) < CONTEXT_BYTES) return fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004: no memory");
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    current = &heaps[id];
    current->card = card;
    card.make_context();
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t id) {
    ON_DEVICE(id);
    if (heaps[id].in_use || live_descriptors || !streams.empty()) card.log("leak");
    card.drop_context();
    current = nullptr;
    return ACL_SUCCESS;
}

aclError aclrtGetCurrentContext(aclrtContext *context) {
    IN_CONTEXT;
    *context = current;
    return ACL_SUCCESS;
}

aclError aclrtSetCurrentContext(aclrtContext context) {
    if (!context) return ACL_ERROR_INVALID_PARAM;
    ON(((Heap *)context)->card);
    current = (Heap *)context;
    return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream *stream) {
    IN_CONTEXT;
    *stream = &streams.emplace_back();
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream) {
    IN_CONTEXT;
    if (!find(stream)) return ACL_ERROR_RT_STREAM_CONTEXT;
    streams.remove_if([&](Stream &other) { return &other == stream; });
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
    IN_CONTEXT;
    if (!find(stream)) return ACL_ERROR_RT_STREAM_CONTEXT;
    for (auto &work : *find(stream)) work(), current->settle();
    find(stream)->clear();
    return ACL_SUCCESS;
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt option, int64_t value) {
    IN_CONTEXT;
    if (option != ACL_OPT_DETERMINISTIC || value > 1) return ACL_ERROR_INVALID_PARAM;
    is_deterministic = value;
    return ACL_SUCCESS;
}

aclError aclrtCreateEvent(aclrtEvent *event) {
    IN_CONTEXT;
    *event = new double(-1);
    live_descriptors++;
    return ACL_SUCCESS;
}

aclError aclrtDestroyEvent(aclrtEvent event) {
    IN_CONTEXT;
    delete (double *)event;
    live_descriptors--;
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    IN_CONTEXT;
    return enqueue(stream, [=] { *(double *)event = current->seconds; }) ? ACL_SUCCESS : ACL_ERROR_RT_STREAM_CONTEXT;
}

aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end) {
    IN_CONTEXT;
    *milliseconds = 1000 * (*(double *)end - *(double *)start);
    return *(double *)start < 0 || *(double *)end < 0 ? ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID : ACL_SUCCESS;
}

aclError aclrtGetMemInfo(aclrtMemAttr attribute, size_t *free, size_t *total) {
    IN_CONTEXT;
    bool exists = attribute == (card.number("ddr") ? ACL_DDR_MEM : ACL_HBM_MEM);
    *free = exists ? free_bytes(card) - current->in_use : 0;
    *total = exists ? total_bytes(card) : 0;
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy policy) {
    IN_CONTEXT;
    if (!size) return ACL_ERROR_INVALID_PARAM;
    bool for_peers = policy == ACL_MEM_MALLOC_HUGE_FIRST_P2P;
    u64 room = for_peers ? card.number("peer_pool", free_bytes(card)) : free_bytes(card);
    *address = current->in_use + size > room ? nullptr : current->allocate(size);
    if (for_peers) peer_memory.insert(*address);
    return *address ? ACL_SUCCESS : fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004: Failed to allocate memory.");
}

aclError aclrtFree(void *address) {
    IN_CONTEXT;
    peer_memory.erase(address);
    return current->release(address) ? ACL_SUCCESS : ACL_ERROR_RT_PARAM_INVALID;
}

aclError aclrtMallocHost(void **address, size_t size) {
    IN_CONTEXT;
    *address = memset(malloc(size), 0xA5, size);
    return ACL_SUCCESS;
}

aclError aclrtFreeHost(void *address) {
    IN_CONTEXT;
    free(address);
    return ACL_SUCCESS;
}

aclError aclrtDeviceCanAccessPeer(int32_t *can, int32_t id, int32_t peer) {
    ON_DEVICE(id);
    *can = card.number("peer_access", 1);
    return id == peer ? ACL_ERROR_INVALID_PARAM : ACL_SUCCESS;
}

aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags) {
    IN_CONTEXT;
    if (flags || visible.at(peer) == card.index) return ACL_ERROR_INVALID_PARAM;
    peer_access.insert({card.index, visible[peer]});
    return ACL_SUCCESS;
}

aclError aclrtDeviceDisablePeerAccess(int32_t peer) {
    IN_CONTEXT;
    return peer_access.erase({card.index, visible.at(peer)}) ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

// Only between chips, with both ends allocated for it.
aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind, aclrtStream stream) {
    IN_CONTEXT;
    bool to_device = current->holds(to, size), from_device = current->holds(from, size);
    if (size <= room && (to_device || from_device) && kind == (aclrtMemcpyKind)(to_device + 2 * from_device)) {
        Heap *heap = current;
        auto work = [=] { heap->copy(to, from, size, !to_device ? "download" : from_device ? "within" : "upload"); };
        return enqueue(stream, work) ? ACL_SUCCESS : ACL_ERROR_RT_STREAM_CONTEXT;
    }
    if (size > room || kind != ACL_MEMCPY_DEVICE_TO_DEVICE || !current->holds(to, size)) return ACL_ERROR_RT_PARAM_INVALID;
    for (auto &[_, peer] : heaps) {
        bool has_access = peer_access.count({card.index, peer.card.index}) && peer_access.count({peer.card.index, card.index});
        if (!has_access || !peer.holds(from, size) || !peer_memory.count(to) || !peer_memory.count(from)) continue;
        const Heap *sender = &peer;
        return enqueue(stream, [=] { current->receive(to, from, size, *sender); }) ? ACL_SUCCESS : ACL_ERROR_RT_STREAM_CONTEXT;
    }
    return ACL_ERROR_RT_PARAM_INVALID;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind) {
    IN_CONTEXT;
    bool to_device = current->holds(to, size), from_device = current->holds(from, size);
    if (size > room || kind != (aclrtMemcpyKind)(to_device + 2 * from_device)) return ACL_ERROR_RT_PARAM_INVALID;
    current->copy(to, from, size, !to_device ? "download" : from_device ? "within" : "upload");
    return ACL_SUCCESS;
}
