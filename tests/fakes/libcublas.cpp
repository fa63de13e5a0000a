// libcublas.so.12, after cublas_api.h. Matrices are stored by columns. The real one cannot run
// over a stand-in driver.
// The header's 16-bit types need the toolkit's C++ library, and only their names matter here.
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
struct __half;
struct __nv_bfloat16;
#include <cublas_v2.h>
#include <cuda.h>

#include <functional>

#include "blas.h"

Heap *current_heap();
void retain_for_runtime();
void break_context(int code);
void enqueue(CUstream stream, std::function<void()> work);

struct cublasContext {
    CUstream stream;
};

// With `cublas_fault`, an injected error of cuBLAS follows from that sticky error of the context.
static cublasStatus_t fail(Card card, int status) {
    if (int code = card.number("cublas_fault")) break_context(code);
    return (cublasStatus_t)status;
}

#define IN_CONTEXT                                             \
    if (!current_heap()) return CUBLAS_STATUS_NOT_INITIALIZED; \
    retain_for_runtime();                                      \
    Card card = current_heap()->card;                          \
    if (int status = card.enter(__func__)) return fail(card, status)

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
    *value = type == MAJOR_VERSION ? 12 : Card{"cuda", -1}.number("cublas_minor", 9);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    IN_CONTEXT;
    *handle = new cublasContext{};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    IN_CONTEXT;
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
    IN_CONTEXT;
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k,
                            const void *alpha, const void *a, cudaDataType a_type, int a_stride, const void *b,
                            cudaDataType b_type, int b_stride, const void *beta, void *c, cudaDataType c_type,
                            int c_stride, cublasComputeType_t compute, cublasGemmAlgo_t) {
    IN_CONTEXT;
    Heap *heap = current_heap();
    bool is_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32, is_wide = a_type == CUDA_R_32F;
    size_t width = is_wide ? 4 : 2;
    if (a_stride < (a_op == CUBLAS_OP_N ? m : k) || b_stride < (b_op == CUBLAS_OP_N ? k : n) || c_stride < m)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (a_type != b_type || c_type != CUDA_R_32F || (is_tf32 ? !is_wide : compute != CUBLAS_COMPUTE_32F) ||
        (a_type == CUDA_R_16BF && card.number("chip", 90) < 80) || *(const float *)alpha != 1 || *(const float *)beta != 0)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (!heap->holds(a, width * m * k) || !heap->holds(b, width * n * k) || !heap->holds(c, 4ul * n * c_stride))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    Stored type = is_wide ? FP32 : a_type == CUDA_R_16BF ? BF16 : FP16;
    // With `cublas_bits`, the library keeps too few bits of each input.
    int bits = card.number("cublas_bits", is_tf32 ? 10 : 23);
    enqueue(handle->stream, [=] {
        // With `instant_repeats`, a product is not computed again while nothing has changed.
        static std::tuple<Heap *, u64, const void *, const void *, void *, int> last;
        if (last != std::tuple(heap, heap->writes, a, b, c, bits) || !card.number("instant_repeats"))
            multiply(widen(a, type, a_op != CUBLAS_OP_N, m, k, a_stride, bits), widen(b, type, b_op != CUBLAS_OP_N, k, n, b_stride, bits),
                     (float *)c, m, n, k, c_stride, m <= 256 || card.number("instant_repeats"));
        last = {heap, heap->writes, a, b, c, bits};
        heap->spend_on_product(m, k, is_tf32 ? 350000 : is_wide ? card.real("fp32_gflop_per_s", 50000) : card.real("half_gflop_per_s", 700000));
        spoil_product(card, c, c_stride, 4);
    });
    return CUBLAS_STATUS_SUCCESS;
}
