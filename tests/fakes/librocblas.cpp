// librocblas.so.4, after rocblas.h. Matrices are stored by columns.
#include <rocblas/rocblas.h>

#include "amd.h"
#include "blas.h"

#undef rocblas_gemm_ex

Heap &current_heap();
void enqueue(hipStream_t stream, std::function<void()> work);

struct _rocblas_handle {
    Heap *heap;
    hipStream_t stream;
    bool uses_atomics = true;
};

#define ON_DEVICE                    \
    Card card = current_heap().card; \
    ENTER(card, rocblas_status)

rocblas_status rocblas_create_handle(rocblas_handle *handle) {
    ON_DEVICE;
    *handle = new _rocblas_handle{&current_heap()};
    return rocblas_status_success;
}

rocblas_status rocblas_destroy_handle(rocblas_handle handle) {
    ON_DEVICE;
    delete handle;
    return rocblas_status_success;
}

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
    ON_DEVICE;
    handle->stream = stream;
    return rocblas_status_success;
}

rocblas_status rocblas_set_atomics_mode(rocblas_handle handle, rocblas_atomics_mode mode) {
    ON_DEVICE;
    handle->uses_atomics = mode == rocblas_atomics_allowed;
    return rocblas_status_success;
}

rocblas_status rocblas_gemm_ex(rocblas_handle handle, rocblas_operation a_op, rocblas_operation b_op, int m, int n, int k,
                               const void *alpha, const void *a, rocblas_datatype a_type, int a_stride, const void *b,
                               rocblas_datatype b_type, int b_stride, const void *beta, const void *c, rocblas_datatype c_type,
                               int c_stride, void *d, rocblas_datatype d_type, int d_stride, rocblas_datatype compute,
                               rocblas_gemm_algo algorithm, int32_t solution, uint32_t flags) {
    ON_DEVICE;
    if (card.number("no_tensile_files")) abort();  // as the real one does
    Heap *heap = handle->heap;
    bool is_a_turned = a_op != rocblas_operation_none, is_b_turned = b_op != rocblas_operation_none;
    if (heap != &current_heap()) return rocblas_status_invalid_handle;
    if (a_stride < (is_a_turned ? k : m) || b_stride < (is_b_turned ? n : k) || d_stride < m) return rocblas_status_invalid_size;
    if (a_type != b_type || c_type != d_type || d_type != rocblas_datatype_f32_r || compute != d_type || c != d || c_stride != d_stride ||
        *(const float *)alpha != 1 || *(const float *)beta != 0 || algorithm || solution || flags)
        return rocblas_status_not_implemented;
    Stored type = a_type == rocblas_datatype_f32_r ? FP32 : a_type == rocblas_datatype_bf16_r ? BF16 : FP16;
    size_t width = type == FP32 ? 4 : 2;
    if (!heap->holds(a, width * m * k) || !heap->holds(b, width * n * k) || !heap->holds(d, 4ul * n * d_stride))
        return rocblas_status_invalid_pointer;
    // Atomics add in any order. RDNA's matrix units are one step off even for small integers.
    static unsigned launches;
    bool is_inexact = (handle->uses_atomics && launches++ % 2) || (type != FP32 && card.text("chip").find("gfx11") == 0);
    enqueue(handle->stream, [=] {
        multiply(widen(a, type, is_a_turned, m, k, a_stride, 23), widen(b, type, is_b_turned, k, n, b_stride, 23), (float *)d, m, n, k,
                 d_stride, m <= 256);
        *(char *)d ^= is_inexact;
        heap->spend_on_product(m, k, type == FP32 ? 110000 : 600000);
        spoil_product(card, d, d_stride, 4);
    });
    return rocblas_status_success;
}
