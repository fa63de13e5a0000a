/* The random number generator for back ends that have none of their own. */
#pragma once
#include "dialect.h"

/* Philox4x32-10 in cuRAND's layout, so that one reference serves them all. */
PF_INLINE void pf_philox(pf_u64 seed, pf_u64 block, PF_GLOBAL float *out) {
    pf_u32 c[4] = {(pf_u32)(block >> 16), 0, (pf_u32)(block & 0xFFFF), 0};
    pf_u32 k0 = (pf_u32)seed, k1 = (pf_u32)(seed >> 32);
    for (int round = 0; round < 10; round++, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {
        pf_u64 p = c[0] * 0xD2511F53ul, q = c[2] * 0xCD9E8D57ul;
        c[0] = (pf_u32)(q >> 32) ^ c[1] ^ k0;
        c[1] = (pf_u32)q;
        c[2] = (pf_u32)(p >> 32) ^ c[3] ^ k1;
        c[3] = (pf_u32)p;
    }
    for (int i = 0; i < 4; i++) out[i] = (float)c[i] * 0x1p-32f + 0x1p-33f;
}

/* Turns four uniforms into normals, by Box and Muller's method. */
PF_INLINE void pf_box_muller(PF_GLOBAL float *out) {
    for (int i = 0; i < 4; i += 2) {
        float radius = sqrtf(-2 * logf(out[i])), angle = 6.2831853f * out[i + 1];
        out[i] = radius * sinf(angle);
        out[i + 1] = radius * cosf(angle);
    }
}
