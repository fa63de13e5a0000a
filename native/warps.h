// The tests of single units that need C++ and warps, for CUDA and HIP. AMD calls a warp a wave.
#pragma once
#include "blocks.h"

PF_INLINE pf_u64 shuffles(pf_chain chain, pf_u32 steps, pf_u32 lane) {
    pf_u64 state = 0;
#pragma unroll 1
    for (pf_u32 step = 0, index = lane; step < steps; step++, index += PF_LANES) {
        pf_u32 theirs = PF_SHUFFLE_XOR((pf_u32)pf_operand(chain, index), pf_shuffle_mask(step));
        state = pf_fold(chain, state, index, theirs);
    }
    return state;
}

// Every value is needed in every round, so all stay in registers. Two blocks fill an NVIDIA SM's file.
PF_INLINE pf_u64 registers(pf_chain chain, pf_u32 lane) {
    pf_u32 held[PF_REGISTERS], value = (pf_u32)pf_operand(chain, lane);
    pf_u64 state = 0;
#pragma unroll
    for (int i = 0; i < PF_REGISTERS; i++) {
        value *= 0x9E3779B9u;
        PF_PIN(value); // a fused multiply-add would take two registers
        held[i] = ++value;
    }
#pragma unroll 1
    for (int round = 0; round < PF_REGISTER_ROUNDS; round++) {
#pragma unroll
        for (int i = 0; i < PF_REGISTERS; i++) {
            pf_u32 scaled = held[i] * 0x9E3779B9u;
            PF_PIN(scaled);
            held[i] = scaled + held[(i + 1) % PF_REGISTERS];
        }
    }
#pragma unroll
    for (int i = 0; i < PF_REGISTERS; i += 2) state = pf_mix(state ^ held[i] ^ (pf_u64)held[i + 1] << 32);
    return pf_fold(chain, state, lane, 0);
}

// Each warp takes one tile of rows, so that every matrix unit has work. Each block has its own
// copy of the inputs, so that one bad cache line cannot make them all wrong alike.
template <class Wmma>
PF_INLINE void multiply(const pf_args &args) {
    pf_u32 unit = pf_unit(), row = blockIdx.x * PF_MATRIX_ROWS + threadIdx.x / PF_WARP * Wmma::rows, answer[8] = {};
    const auto *b = PF_AT(typename Wmma::element, b) + blockIdx.x * PF_MATRIX_COLUMNS * args.steps;
    for (pf_u32 repeat = 0; repeat < args.repeats; repeat++) {
        const auto *a = PF_AT(typename Wmma::element, a) + (row + repeat * args.zero) * args.steps;
        pf_u32 sums[8] = {}, left[8], right[8];
#pragma unroll 1
        for (pf_u32 k = 0; k < args.steps; k += Wmma::depth) {
            Wmma::load_a(left, a + k, args.steps);
            Wmma::load_b(right, b + k, args.steps);
            Wmma::add(sums, left, right);
        }
        for (int i = 0; i < 8; i++) answer[i] = repeat == 0 || sums[i] == answer[i] ? sums[i] : (pf_u32)PF_UNSTEADY;
    }
    Wmma::store(PF_AT(pf_u32, out) + row * PF_MATRIX_COLUMNS, answer, PF_MATRIX_COLUMNS);
    PF_NOTE_UNIT(unit);
}
