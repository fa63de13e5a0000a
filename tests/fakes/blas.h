// The matrix multiplication of the simulated cuBLAS and rocBLAS.
#pragma once
#include "heap.h"

enum Stored { FP32, FP16, BF16 };

// Returns op(M) by columns, as floats. Each keeps only so many bits.
static std::vector<float> widen(const void *matrix, Stored type, bool is_transposed, size_t rows, size_t columns,
                                size_t stride, int mantissa_bits) {
    std::vector<float> wide(rows * columns);
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++) {
            size_t at = is_transposed ? row * stride + column : column * stride + row;
            uint32_t bits = type == FP32 ? ((const uint32_t *)matrix)[at]
                            : type == BF16 ? ((const uint16_t *)matrix)[at] << 16
                                           : __builtin_bit_cast(uint32_t, (float)((const half *)matrix)[at]);
            wide[column * rows + row] = __builtin_bit_cast(float, bits & ~0u << (23 - mantissa_bits));
        }
    return wide;
}

// All by columns. Sixteen columns at a time stay in the cache. With `is_quick`, the last result is reused and zeros
// are skipped. Otherwise a product takes its full time, by which preflight chooses a size that this machine can do.
static void multiply(std::vector<float> left, std::vector<float> right, float *out, size_t m, size_t n, size_t k, size_t stride,
                     bool is_quick) {
    static std::vector<float> last_left, last_right, result;
    if (!is_quick || left != last_left || right != last_right || result.size() != m * n) {
        result.assign(m * n, 0);
        for (size_t first = 0; first < n; first += 16)
            for (size_t term = 0; term < k; term++)
                for (size_t column = first; column < std::min(first + 16, n); column++) {
                    float *__restrict sums = &result[column * m], factor = right[column * k + term];
                    for (size_t row = 0; (factor != 0 || !is_quick) && row < m; row++) sums[row] += left[term * m + row] * factor;
                }
        last_left = std::move(left), last_right = std::move(right);
    }
    for (size_t column = 0; column < n; column++) std::copy_n(&result[column * m], m, out + column * stride);
}
