// Device memory: garbage when fresh, fenced at its end, and as faulty as the settings say.
#pragma once
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <random>

#include "../../native/args.h"
#include "machine.h"

#ifdef __aarch64__
using half = __fp16;
#else
using half = _Float16;
#endif

class Heap {
    struct Block {
        size_t size;
        char *pages;
        size_t mapped;
        u64 place;  // on the card, in the first gap that fits
    };
    std::map<char *, Block> blocks;
    static constexpr size_t PAGE = 1 << 16, ALIGNMENT = 256;

    static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

    u64 first_gap(size_t size) const {
        std::map<u64, size_t> taken;
        for (auto &[_, block] : blocks) taken[block.place] = round_up(block.size, PAGE);
        u64 gap = 0;
        for (auto [place, length] : taken)
            if (gap + size > place) gap = place + length;
        return gap;
    }

    // `alias=ONE OTHER LENGTH` makes two ranges of the card's memory the same cells.
    void alias(char *start, const Block &block) {
        auto range = card.numbers("alias");
        if (range.empty()) return;
        static int cells = memfd_create("cells", 0);
        if (ftruncate(cells, range[2])) abort();
        for (u64 place : {range[0], range[1]})
            if (place >= block.place && place + range[2] <= block.place + block.size && block.size % PAGE == 0)
                mmap(start + place - block.place, range[2], PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, cells, 0);
    }

  public:
    Card card{"", -1};
    u64 in_use = 0;
    // The card's own clock, which only its work advances. `speed` and `peer_speed` are in percent.
    double seconds = 0;

    // Counts the writes, so that a GEMM can tell that its inputs and its result are as it left them.
    u64 writes = 0;

    void spend_on_product(double size, double depth, double gflop_per_s) {
        seconds += 2 * size * size * depth / (1e7 * gflop_per_s * card.real("speed", 100));
    }

    // A kernel's reads and writes. The defaults here are figures that were published for an H100.
    void spend_on_memory(double bytes) { seconds += bytes / 1e9 / card.real("kernel_gb_per_s", 2900); }

    // A copy to or from the host reaches 83% of the link. `far_gb_per_s` is its rate instead if the pinned memory
    // was allocated by a thread that could run outside `local_cpu`, and so may be on another NUMA node.
    bool is_pinned_far = false;
    void note_pinning() {
        cpu_set_t allowed;
        sched_getaffinity(0, sizeof allowed, &allowed);
        is_pinned_far = CPU_COUNT(&allowed) > 1 || !CPU_ISSET(card.number("local_cpu", 1023), &allowed);
    }
    double host_gb_per_s() const {
        static const double LANE[] = {3.938, 0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
        double width = card.number("width", 16), near = 0.83 * (width ? width : 16) * LANE[card.number("generation", 5)];
        near = card.real("host_gb_per_s", near);
        return is_pinned_far ? card.real("far_gb_per_s", near) : near;
    }

    void *allocate(size_t size) {
        if (size > (u64)card.number("largest_block", 1ll << 60)) return nullptr;  // a fragmented card
        if (in_use + size > (u64)card.number("allocatable", 1ll << 60)) return nullptr;
        size_t body = round_up(size, PAGE);
        auto *pages = (char *)mmap(nullptr, body + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) return nullptr;
        madvise(pages, body, MADV_HUGEPAGE);
        mprotect(pages + body, PAGE, PROT_NONE);
        char *start = pages + body - round_up(size, ALIGNMENT);
        memset(start, 0xA5, size);
        Block block{size, pages, body + PAGE, first_gap(size)};
        alias(start, blocks[start] = block);
        in_use += size, writes++;
        return start;
    }

    bool release(void *start) {
        auto found = blocks.find((char *)start);
        if (found == blocks.end()) return false;
        munmap(found->second.pages, found->second.mapped);
        in_use -= found->second.size;
        blocks.erase(found);
        return true;
    }

    bool holds(const void *start, size_t size) const {
        auto after = blocks.upper_bound((char *)start);
        if (after == blocks.begin()) return false;
        auto &[base, block] = *std::prev(after);
        return (char *)start + size <= base + block.size;
    }

    // Call after every write. `stuck=PLACE BIT VALUE` holds one bit of the card's memory.
    void settle() {
        auto stuck = card.numbers("stuck");
        for (auto &[base, block] : blocks) {
            if (stuck.empty() || (u64)stuck[0] - block.place >= block.size) continue;
            char &byte = base[stuck[0] - block.place];
            byte = (char)((byte & ~(1 << stuck[1])) | stuck[2] << stuck[1]);
        }
    }

    // `drops=upload`, `download` or `within` loses copies of 256 KiB and more, and reports success.
    void copy(void *to, const void *from, size_t size, const char *way) {
        if (size < MIB / 4 || card.text("drops") != way) memcpy(to, from, size);
        if (!strcmp(way, "within")) seconds += 2 * size / 1e9 / card.real("copy_gb_per_s", 2540);
        if (!strcmp(way, "upload") || !strcmp(way, "download")) seconds += size / 1e9 / host_gb_per_s();
        writes += strcmp(way, "download") != 0;
        settle();
    }

    // `bad_link=CARD...` spoils copies from those cards, and `dead_link` hangs in them. `send_speed` slows one direction.
    void receive(void *to, const void *from, size_t size, const Heap &sender) {
        for (auto index : card.numbers("dead_link"))
            while (index == sender.card.index) pause();
        copy(to, from, size, "peer");
        auto percent = {card.number("peer_speed", 100), sender.card.number("peer_speed", 100), sender.card.number("send_speed", 100)};
        seconds += size / (1e7 * card.real("peer_gb_per_s", 370) * std::min(percent));
        for (auto index : card.numbers("bad_link"))
            if (index == sender.card.index) ((char *)to)[size / 2] ^= 4;
    }
};

// `wrong=NAME` spoils a kernel's results. `wrong_size` picks outputs of one size, `wrong_from`
// the first bad value, and `wrong_every` how often.
inline void miscompute(const Card &card, const string &kernel, void *out, u64 count, bool is_half) {
    static int launches;
    if (card.text("wrong") != kernel || card.number("wrong_size", count) != (long long)count) return;
    if (++launches % card.number("wrong_every", 1)) return;
    for (u64 i = card.number("wrong_from", count - 1); i < count; i++) {
        if (is_half)
            ((half *)out)[i] = (half)(1.5f * (float)((half *)out)[i] + 1);
        else
            ((float *)out)[i] = 1.5f * ((float *)out)[i] + 1;
    }
}

// `bad_tile=ROW COLUMN` flips a bit in 16 by 16 values of each large product, from the product
// `bad_tile_after` on, or only in that one with `bad_tile_once`. With `bad_tile_odds=N`, it does so in one of N
// products, at random from the seed `bad_tile_seed`.
inline void spoil_product(const Card &card, void *out, u64 size, size_t width) {
    static long long products;
    auto tile = card.numbers("bad_tile");
    long long turn = products++ - card.number("bad_tile_after");
    if (tile.empty() || turn < 0 || (turn && card.number("bad_tile_once"))) return;
    static std::mt19937 random(card.number("bad_tile_seed"));
    if (random() % card.number("bad_tile_odds", 1)) return;
    for (int i = 0; i < 256; i++) ((char *)out)[((tile[0] + i / 16) * size + tile[1] + i % 16) * width] ^= 1;
}

// `rng=constant`, `wide` or `narrow` (by 10%), `unwritten`, or `flipped` (one bit).
template <class Draw>
void draw_faultily(const Card &card, float *out, size_t count, float centre, Draw draw) {
    string fault = card.text("rng");
    if (fault == "unwritten") return;
    draw();
    float scale = fault == "constant" ? 0 : fault == "wide" ? 1.1f : fault == "narrow" ? 0.9f : 1;
    for (size_t i = 0; scale != 1 && i < count; i++) out[i] = centre + scale * (out[i] - centre);
    if (fault == "flipped") ((unsigned *)out)[count / 2] ^= 1 << 22;
}

// Advances the card's clock by a kernel's work, and spoils its results as the settings say.
inline void after_kernel(Heap &heap, const string &kernel, const pf_args &args) {
    heap.writes += kernel != "pf_compare";  // which changes only its own counters
    if (kernel == "pf_sweep") heap.spend_on_memory(8.0 * args.words * (args.verifies + args.writes));
    if (kernel.find("pf_product") == 0) {
        heap.spend_on_product(args.dims[0], args.dims[1], kernel == "pf_product_fp32" ? 30000 : 200000);
        spoil_product(heap.card, (void *)args.out, args.dims[0], 4);
    }
    miscompute(heap.card, kernel, (void *)args.out, args.count, args.is_half);
}
