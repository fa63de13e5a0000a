// libcurand.so.10, after curand.h. The real one cannot run over a stand-in driver, so device
// generators are served by the real library's host generator, which gives the same sequence.
#include <curand.h>
#include <dlfcn.h>

#include <functional>

#include "heap.h"

Heap *current_heap();
void retain_for_runtime();
void enqueue(std::function<void()> work);

static bool has_failed;

static void *real_symbol(const char *name) {
    static void *library = dlopen(REAL_CURAND, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    return dlsym(library, name);
}
#define REAL(name) ((decltype(&name))real_symbol(#name))

// After one failure, every later call only says that there was one.
#define IN_CONTEXT                                                  \
    if (!current_heap()) return CURAND_STATUS_INITIALIZATION_FAILED; \
    retain_for_runtime();                                           \
    Card card = current_heap()->card;                               \
    int planted = card.enter(__func__);                             \
    if (has_failed) return CURAND_STATUS_PREEXISTING_FAILURE;       \
    has_failed = planted && planted != CURAND_STATUS_OUT_OF_RANGE;  \
    if (planted) return (curandStatus_t)planted

curandStatus_t curandGetVersion(int *version) {
    *version = Card{"cuda", -1}.number("curand_version", 10310);
    return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandCreateGenerator(curandGenerator_t *generator, curandRngType_t type) {
    IN_CONTEXT;
    return REAL(curandCreateGeneratorHost)(generator, type);
}

curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
    IN_CONTEXT;
    return REAL(curandDestroyGenerator)(generator);
}

curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator, unsigned long long seed) {
    IN_CONTEXT;
    return REAL(curandSetPseudoRandomGeneratorSeed)(generator, seed);
}

curandStatus_t curandSetGeneratorOrdering(curandGenerator_t generator, curandOrdering_t order) {
    IN_CONTEXT;
    return REAL(curandSetGeneratorOrdering)(generator, order);
}

static curandStatus_t generate(Card card, float *out, size_t count, float centre, std::function<void()> draw) {
    if (!current_heap()->holds(out, count * sizeof(float))) return CURAND_STATUS_LAUNCH_FAILURE;
    enqueue([=] { draw_faultily(card, out, count, centre, draw); });
    return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandGenerateUniform(curandGenerator_t generator, float *out, size_t count) {
    IN_CONTEXT;
    return generate(card, out, count, 0.5f, [=] { REAL(curandGenerateUniform)(generator, out, count); });
}

curandStatus_t curandGenerateNormal(curandGenerator_t generator, float *out, size_t count, float mean, float stddev) {
    IN_CONTEXT;
    if (count % 2) return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
    return generate(card, out, count, mean, [=] { REAL(curandGenerateNormal)(generator, out, count, mean, stddev); });
}
