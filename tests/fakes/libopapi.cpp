// The aclnn operators, after the aclnnop headers. -DMATH and -DNN choose the two libraries of
// CANN 8.5; with both it is 8.1's libopapi.so. The arithmetic shares nothing with preflight's.
#include <acl/acl.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "ascend.h"

enum { PARAM_NULLPTR = 161001, PARAM_INVALID = 161002, RUNTIME_ERROR = 361001, OPP_PATH_NOT_FOUND = 561107 };
using Dims = std::vector<int64_t>;
using Row = std::vector<float>;

struct aclOpExecutor {
    uint64_t workspace;
    std::function<void()> work;
};
static std::set<aclOpExecutor *> unused;

static int64_t count(const Dims &dims) { return std::accumulate(dims.begin(), dims.end(), 1l, std::multiplies()); }
static size_t width(const aclTensor &tensor) {
    return tensor.type == ACL_FLOAT || tensor.type == ACL_INT32 ? 4 : tensor.type == ACL_BOOL ? 1 : 2;
}

// Contiguous, in device memory, and on a multiple of 64 bytes, as CANN demands of a part of a buffer.
// Unless an operator has checked their types, all of one float type.
static bool are_valid(const std::vector<aclTensor> &tensors, bool has_own_types) {
    for (auto &tensor : tensors) {
        if ((uintptr_t)tensor.data % 64) return false;
        int64_t stride = 1;
        for (int axis = tensor.dims.size(); axis--; stride *= tensor.dims[axis])
            if (tensor.strides[axis] != stride) return false;
        bool is_float = std::set<int>{ACL_FLOAT, ACL_FLOAT16, ACL_BF16}.count(tensor.type);
        if (!has_own_types && (tensor.type != tensors[0].type || !is_float)) return false;
        if (!current_heap()->holds(tensor.data, stride * width(tensor))) return false;
    }
    return true;
}

// Reads row `index` of a tensor that is broadcast to `shape`.
static void read(const aclTensor &tensor, const Dims &shape, int64_t index, Row &row) {
    int64_t at = 0;
    for (int axis = shape.size() - 1; axis--; index /= shape[axis])
        at += index % shape[axis] * (tensor.dims[axis] > 1) * tensor.strides[axis];
    const float *wide = (float *)tensor.data + at;
    const half *narrow = (half *)tensor.data + at;
    if (tensor.type == ACL_BF16)
        for (size_t i = 0; i < row.size(); i++) row[i] = __builtin_bit_cast(float, ((uint16_t *)narrow)[i] << 16);
    else if (tensor.dims.back() == 1)
        std::fill(row.begin(), row.end(), tensor.type == ACL_FLOAT ? *wide : (float)*narrow);
    else if (tensor.type == ACL_FLOAT)
        std::copy_n(wide, row.size(), row.begin());
    else
        std::copy_n(narrow, row.size(), row.begin());
}

static void write(const aclTensor &tensor, int64_t index, const Row &row) {
    if (tensor.type == ACL_BF16)
        for (size_t i = 0; i < row.size(); i++)
            ((uint16_t *)tensor.data)[index * row.size() + i] = __builtin_bit_cast(uint32_t, row[i]) >> 16;
    else if (tensor.type == ACL_FLOAT)
        std::copy(row.begin(), row.end(), (float *)tensor.data + index * row.size());
    else
        std::copy(row.begin(), row.end(), (half *)tensor.data + index * row.size());
}

// CANN may use a buffer up to the next multiple of 32 bytes, and 32 more. An output that ends inside a block spoils them.
static void spoil_padding(const aclTensor &out) {
    size_t size = count(out.dims) * width(out), padded = (size + 31) / 32 * 32 + 32;
    if (size % 32 && current_heap()->holds(out.data, padded)) memset(out.data + size, 0xA5, padded - size);
}

static int plan(const string &call, const std::vector<aclTensor> &tensors, bool fits, uint64_t workspace,
                uint64_t *size, aclOpExecutor **executor, std::function<void()> work, bool has_own_types = false) {
    if (!current_heap()) return RUNTIME_ERROR;
    Card card = current_heap()->card;
    if (int planted = card.enter(call)) return fail(planted, card.text("message"));
    if (!getenv("ASCEND_OPP_PATH")) return OPP_PATH_NOT_FOUND;
    if (!fits || !are_valid(tensors, has_own_types)) return fail(PARAM_INVALID, "EZ1001: a shape or type is not supported");
    aclTensor out = tensors.back();
    string name = call.substr(0, call.find("GetWorkspaceSize"));
    *size = workspace;
    *executor = new aclOpExecutor{workspace, [=] {
        work();
        miscompute(card, name, out.data, count(out.dims), out.type == ACL_FLOAT16 || out.type == ACL_BF16);
        spoil_padding(out);
    }};
    unused.insert(*executor);
    return 0;
}

// The last tensor is the output, which must have the others' broadcast shape.
template <class Apply>
static int elementwise(const char *call, std::vector<aclTensor> tensors, uint64_t *size, aclOpExecutor **executor,
                       Apply apply) {
    Dims shape = tensors.back().dims, broadcast(shape.size(), 1);
    bool fits = true;
    for (size_t t = 0; fits && t + 1 < tensors.size(); t++) {
        fits = tensors[t].dims.size() == shape.size();
        for (size_t axis = 0; fits && axis < shape.size(); axis++) {
            fits = tensors[t].dims[axis] == 1 || tensors[t].dims[axis] == shape[axis];
            broadcast[axis] = std::max(broadcast[axis], tensors[t].dims[axis]);
        }
    }
    return plan(call, tensors, fits && broadcast == shape, 0, size, executor, [=] {
        std::vector<Row> rows(4, Row(shape.back()));
        for (int64_t index = 0; index < count(shape) / shape.back(); index++) {
            for (size_t t = 0; t + 1 < tensors.size(); t++) read(tensors[t], shape, index, rows[t]);
            for (int64_t i = 0; i < shape.back(); i++) rows[3][i] = apply(rows[0][i], rows[1][i], rows[2][i]);
            write(tensors.back(), index, rows[3]);
        }
    });
}

static int launch(const char *call, void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {
    if (!current_heap()) return RUNTIME_ERROR;
    if (int planted = current_heap()->card.enter(call)) return fail(planted, current_heap()->card.text("message"));
    if (!unused.erase(executor)) return PARAM_NULLPTR;  // an executor serves one launch
    if (size < executor->workspace || (size && !current_heap()->holds(workspace, size))) return PARAM_INVALID;
    return enqueue(stream, executor->work) ? 0 : RUNTIME_ERROR;
}

template <class Distribution>
[[maybe_unused]] static int draw(const char *call, aclTensor out, bool fits, Distribution distribution, float centre,
                                 u64 seed, uint64_t *size, aclOpExecutor **executor) {
    return plan(call, {out}, fits && out.type == ACL_FLOAT, 512, size, executor, [=]() mutable {
        std::mt19937_64 engine(seed);
        auto *values = (float *)out.data;
        draw_faultily(current_heap()->card, values, count(out.dims), centre,
                      [&] { std::generate_n(values, count(out.dims), [&] { return distribution(engine); }); });
    });
}

#define OPERATOR(name, ...)                                                                               \
    extern "C" int32_t aclnn##name(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) { \
        return launch(__func__, workspace, size, executor, stream);                                       \
    }                                                                                                     \
    extern "C" int32_t aclnn##name##GetWorkspaceSize(__VA_ARGS__, uint64_t *size, aclOpExecutor **executor)

#ifdef MATH
OPERATOR(InplaceUniform, const aclTensor *self, double from, double to, uint64_t seed, uint64_t offset) {
    std::uniform_real_distribution<float> uniform(from, to);
    return draw(__func__, *self, from <= to && offset % 4 == 0, uniform, (from + to) / 2, seed, size, executor);
}

OPERATOR(InplaceNormal, const aclTensor *self, float mean, float std, int64_t seed, int64_t offset) {
    std::normal_distribution<float> normal(mean, std);
    return draw(__func__, *self, std >= 0 && offset % 4 == 0, normal, mean, seed, size, executor);
}

OPERATOR(Add, const aclTensor *self, const aclTensor *other, const aclScalar *alpha, aclTensor *out) {
    float scale = alpha->value;
    return elementwise(__func__, {*self, *other, *out}, size, executor,
                       [=](float a, float b, float) { return a + scale * b; });
}

OPERATOR(Mul, const aclTensor *self, const aclTensor *other, aclTensor *out) {
    return elementwise(__func__, {*self, *other, *out}, size, executor, [](float a, float b, float) { return a * b; });
}

OPERATOR(Tanh, const aclTensor *self, aclTensor *out) {
    return elementwise(__func__, {*self, *out}, size, executor, [](float a, float, float) { return tanhf(a); });
}

OPERATOR(Addcmul, const aclTensor *self, const aclTensor *first, const aclTensor *second, const aclScalar *value,
         aclTensor *out) {
    float scale = value->value;
    return elementwise(__func__, {*self, *first, *second, *out}, size, executor,
                       [=](float a, float b, float c) { return a + scale * b * c; });
}

// Of int32 with three axes, of which the first two may be broadcast.
OPERATOR(BitwiseXorTensor, const aclTensor *self, const aclTensor *other, aclTensor *out) {
    aclTensor a = *self, b = *other, c = *out;
    bool fits = true;
    for (auto &each : {a, b, c}) fits = fits && each.type == ACL_INT32 && each.dims.size() == 3 && each.dims[2] == c.dims[2];
    for (int axis = 0; fits && axis < 2; axis++)
        for (auto length : {a.dims[axis], b.dims[axis]})
            fits = fits && (length == 1 || length == c.dims[axis]) && std::max(a.dims[axis], b.dims[axis]) == c.dims[axis];
    auto work = [=, columns = c.dims.back()] {
        for (int64_t i = 0; i < c.dims[0]; i++)
            for (int64_t j = 0; j < c.dims[1]; j++) {
                auto row = [&](const aclTensor &of) {
                    return (int32_t *)of.data + (of.dims[0] > 1) * i * of.strides[0] + (of.dims[1] > 1) * j * of.strides[1];
                };
                std::transform(row(a), row(a) + columns, row(b), row(c), std::bit_xor());
            }
    };
    return plan(__func__, {a, b, c}, fits, 0, size, executor, work, true);
}

// Of int32 with one shape. With `compares_floats` it converts them first, as CANN's Equal does.
OPERATOR(NeTensor, const aclTensor *self, const aclTensor *other, aclTensor *out) {
    aclTensor a = *self, b = *other, c = *out;
    bool fits = a.type == ACL_INT32 && b.type == ACL_INT32 && c.type == ACL_BOOL && a.dims == b.dims && a.dims == c.dims;
    auto work = [=] {
        auto *left = (int32_t *)a.data, *right = (int32_t *)b.data, *end = left + count(a.dims);
        if (current_heap()->card.number("compares_floats"))
            std::transform(left, end, right, c.data, std::not_equal_to<float>());
        else
            std::transform(left, end, right, c.data, std::not_equal_to<int32_t>());
    };
    return plan(__func__, {a, b, c}, fits, 0, size, executor, work, true);
}

// The true values in each row. The real one first converts its whole input in the workspace.
// `miscount=ROW VALUE` gives VALUE, which may be nan, from that row on. It starts after `miscount_after` launches,
// and with `miscount_once` it happens in that launch only.
static int count_rows(const char *call, aclTensor in, bool fits, aclTensor sums, uint64_t *size, aclOpExecutor **executor) {
    fits = fits && in.dims.size() == 2 && sums.type == ACL_FLOAT && sums.dims == Dims{in.dims[0], 1};
    auto work = [=] {
        for (int64_t row = 0, columns = in.dims[1]; row < in.dims[0]; row++)
            ((float *)sums.data)[row] = std::accumulate(in.data + row * columns, in.data + (row + 1) * columns, 0);
        static long long launches;
        Card card = current_heap()->card;
        auto fault = split(card.text("miscount"), ' ');
        long long turn = launches++ - card.number("miscount_after");
        if (fault.empty() || turn < 0 || (turn && card.number("miscount_once"))) return;
        for (int64_t row = stoll(fault[0]); row < in.dims[0]; row++) ((float *)sums.data)[row] = stof(fault[1]);
    };
    return plan(call, {in, sums}, fits, 4 * count(in.dims), size, executor, work, true);
}

// Of floats, over axis 0 only. It accumulates in the output's own type, the worst that the documents allow.
OPERATOR(ReduceSum, const aclTensor *self, const aclIntArray *axes, bool keep_dims, aclDataType type, aclTensor *out) {
    aclTensor in = *self, sums = *out;
    if (in.type == ACL_BOOL)
        return count_rows(__func__, in, axes->values == Dims{1} && keep_dims && type == sums.type, sums, size, executor);
    Dims kept = in.dims;
    kept[0] = 1;
    bool fits = axes->values == Dims{0} && keep_dims && type == sums.type && kept == sums.dims;
    return plan(__func__, {in, sums}, fits, 1024, size, executor, [=] {
        auto add_up = [&, columns = count(kept)](auto *to) {
            auto *from = (decltype(to))in.data;
            std::copy_n(from, columns, to);
            for (int64_t row = 1; row < in.dims[0]; row++)
                for (int64_t i = 0; i < columns; i++) to[i] = (float)to[i] + (float)from[row * columns + i];
        };
        sums.type == ACL_FLOAT ? add_up((float *)sums.data) : add_up((half *)sums.data);
    });
}
#endif

#ifdef NN
// `first_generation` chips have no bfloat16 and no HF32. With `any_order`, every other result differs in its last
// bit, unless the deterministic option was set when the operator was first loaded.
OPERATOR(Matmul, const aclTensor *self, const aclTensor *other, aclTensor *out, int8_t cube_math_type) {
    static const bool keeps_order = is_deterministic || !current_heap()->card.number("any_order");
    aclTensor a = *self, b = *other, c = *out;
    bool fits = a.dims.size() == 2 && b.dims == Dims{a.dims[1], c.dims[1]} && c.dims[0] == a.dims[0] &&
                (a.type == ACL_FLOAT16 || !current_heap()->card.number("first_generation")) && cube_math_type <= 3;
    return plan(__func__, {a, b, c}, fits, 4096, size, executor, [=] {
        std::vector<Row> right(b.dims[0], Row(b.dims[1]));
        for (int64_t k = 0; k < b.dims[0]; k++) read(b, b.dims, k, right[k]);
        std::map<Row, int64_t> seen;  // `matmul` repeats its rows, so each is computed once; a GEMM takes its full time
        size_t row_bytes = c.dims[1] * width(c);
        for (int64_t index = 0; index < a.dims[0]; index++) {
            Row left(a.dims[1]), sums(b.dims[1]);
            read(a, a.dims, index, left);
            if (auto [earlier, is_new] = seen.emplace(left, index); !is_new && a.dims[1] < c.dims[0]) {
                memcpy(c.data + index * row_bytes, c.data + earlier->second * row_bytes, row_bytes);
                continue;
            }
            for (size_t k = 0; k < left.size(); k++)
                for (size_t i = 0; i < sums.size(); i++) sums[i] += left[k] * right[k][i];
            write(c, index, sums);
        }
        static int launches;
        Row left(a.dims[1]);
        read(a, a.dims, 0, left);
        bool is_exact = std::all_of(left.begin(), left.end(), [](float value) { return value == truncf(value); });
        if (!keeps_order && !is_exact) c.data[0] ^= launches++ % 2;  // sums of integers are the same in any order
        current_heap()->spend_on_product(c.dims[0], a.dims[1], a.type != ACL_FLOAT ? 250000 : cube_math_type ? 120000 : 60000);
        if (c.dims[0] == c.dims[1] && a.dims[1] >= c.dims[0]) spoil_product(current_heap()->card, c.data, c.dims[1], width(c));
    });
}

static double gelu(double v, bool approximate) {
    return v / 2 * (1 + (approximate ? tanh(sqrt(2 / M_PI) * (v + 0.044715 * v * v * v)) : erf(v / M_SQRT2)));
}

OPERATOR(Gelu, const aclTensor *x, aclTensor *y) {
    return elementwise(__func__, {*x, *y}, size, executor, [](double v, float, float) { return gelu(v, true); });
}

#ifndef MATH  // the single library stands for the older releases, some of which lack it
OPERATOR(GeluV2, const aclTensor *x, int64_t approximate, aclTensor *y) {
    return elementwise(__func__, {*x, *y}, size, executor, [=](double v, float, float) { return gelu(v, approximate); });
}
#endif
#endif
