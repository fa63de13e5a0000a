// What the stand-ins for CANN's libraries and DCMI agree on. Cards go by their logic ids.
#pragma once
#include <functional>

#include "heap.h"

constexpr u64 CONTEXT_BYTES = 110 * MIB;
inline const Card DRIVER{"ascend", -1};

inline Card npu(int index) { return {"ascend", index}; }
inline u64 total_bytes(Card card) { return card.number("total", 32768 * MIB); }
inline u64 free_bytes(Card card) {
    u64 taken = card.number("reserved", 2900 * MIB) + card.used(CONTEXT_BYTES);
    return taken < total_bytes(card) ? total_bytes(card) - taken : 0;
}

// In libascendcl.
Heap *current_heap();
bool enqueue(void *stream, std::function<void()> work);
int fail(int code, const string &message);
extern int live_descriptors;
extern bool is_deterministic;

struct aclTensor {
    std::vector<int64_t> dims, strides;
    int type;
    char *data;
};
struct aclScalar {
    double value;
};
struct aclIntArray {
    std::vector<int64_t> values;
};
