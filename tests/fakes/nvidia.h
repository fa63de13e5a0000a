// What the stand-ins for libcuda and NVML agree on.
#pragma once
#include "machine.h"

constexpr u64 CONTEXT_BYTES = 400 * MIB;
inline const Card DRIVER{"cuda", -1};

inline Card gpu(int index) { return {"cuda", index}; }
inline u64 total_bytes(Card card) { return card.number("total", 81559 * MIB); }
inline u64 reserved_bytes(Card card) { return card.number("reserved", 480 * MIB); }
inline u64 free_bytes(Card card) {
    u64 taken = reserved_bytes(card) + card.used(CONTEXT_BYTES);
    return taken < total_bytes(card) ? total_bytes(card) - taken : 0;
}
// The cards that NVML numbers. One with `same_board` is a further MIG instance of the card before
// it, and one that is `absent` is unknown to the driver.
inline std::vector<int> boards() {
    std::vector<int> found;
    for (int i = 0; i < DRIVER.number("count"); i++)
        if (!gpu(i).number("same_board") && !gpu(i).number("absent")) found.push_back(i);
    return found;
}
inline string uuid_of(Card card) { return (card.number("mig") ? "MIG-" : "GPU-") + card.text("uuid"); }
