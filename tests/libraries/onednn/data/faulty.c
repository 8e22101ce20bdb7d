/* A real libdnnl with the fault that $FAULT names. Most are in its eltwise kernel. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "oneapi/dnnl/dnnl.h"

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int fault(const char *name) {
    return getenv("FAULT") && !strcmp(getenv("FAULT"), name);
}

const dnnl_version_t *dnnl_version(void) {
    static const dnnl_version_t old = {2, 6, 3};
    return fault("version") ? &old : REAL(dnnl_version)();
}

/* As if the descriptor's structure were another: its fields lie elsewhere, in another form. */
dnnl_status_t dnnl_memory_desc_query(const_dnnl_memory_desc_t md, dnnl_query_t what, void *result) {
    static dnnl_dims_t elsewhere;
    const dnnl_status_t status = REAL(dnnl_memory_desc_query)(md, what, result);
    if (fault("structure") && what == dnnl_query_strides) *(void **)result = elsewhere;
    if (fault("structure") && what == dnnl_query_submemory_offset_s64) *(int64_t *)result *= 4;
    return status;
}

size_t dnnl_memory_desc_get_size(const_dnnl_memory_desc_t md) {
    const size_t size = REAL(dnnl_memory_desc_get_size)(md);
    return fault("structure") ? size + 4 : size;
}

/* Changes the first element of the main output a little. A reorder on the library's own scratchpad
 * is one that fills or reads a buffer, and is left alone. */
static void corrupt(const_dnnl_primitive_desc_t pd, int is_reorder, int n, const dnnl_exec_arg_t *args) {
    const_dnnl_primitive_attr_t attr;
    dnnl_scratchpad_mode_t mode;
    dnnl_prop_kind_t direction = dnnl_prop_kind_undef;
    dnnl_primitive_desc_get_attr(pd, &attr);
    dnnl_primitive_attr_get_scratchpad_mode(attr, &mode);
    if (is_reorder && mode == dnnl_scratchpad_mode_library) return;
    dnnl_primitive_desc_query(pd, dnnl_query_prop_kind, 0, &direction);
    const int output = direction == dnnl_backward_weights ? DNNL_ARG_DIFF_WEIGHTS
            : direction >= dnnl_backward ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST;
    for (int i = 0; i < n; ++i) {
        if (args[i].arg != output) continue;
        void *data;
        dnnl_data_type_t type;
        dnnl_memory_get_data_handle(args[i].memory, &data);
        dnnl_memory_desc_query(dnnl_primitive_desc_query_md(pd, dnnl_query_exec_arg_md, output),
                dnnl_query_data_type, &type);
        if (type == dnnl_f32) *(float *)data += 0.002f * (1 + fabsf(*(float *)data));
        else *(char *)data ^= type == dnnl_bf16 ? 8 : 2;
    }
}

dnnl_status_t dnnl_primitive_execute(
        const_dnnl_primitive_t primitive, dnnl_stream_t stream, int n, const dnnl_exec_arg_t *args) {
    const dnnl_status_t status = REAL(dnnl_primitive_execute)(primitive, stream, n, args);
    const_dnnl_primitive_desc_t pd;
    dnnl_primitive_kind_t kind;
    dnnl_primitive_get_primitive_desc(primitive, &pd);
    dnnl_primitive_desc_query(pd, dnnl_query_primitive_kind, 0, &kind);
    if (fault("corrupt")) corrupt(pd, kind == dnnl_reorder, n, args);
    if (kind != dnnl_eltwise) return status;

    void *handles[2];
    for (int i = 0; i < n; ++i)
        dnnl_memory_get_data_handle(args[i].memory, &handles[args[i].arg == DNNL_ARG_DST]);
    volatile float *src = handles[0], *dst = handles[1];
    const long count = dnnl_memory_desc_get_size(dnnl_primitive_desc_query_md(pd, dnnl_query_src_md, 0)) / 4;
    if (fault("write-after")) dst[count + 2] = 1;
    if (fault("write-before")) dst[-1] = 1;
    if (fault("write-far")) dst[count + 100000] = 1;
    if (fault("read-after")) (void)src[count];
    if (fault("read-before")) (void)src[-3];
    if (fault("write-then-crash")) dst[count] = 1;
    if (fault("crash") || fault("write-then-crash")) *(volatile int *)8 = 0;
    if (fault("nan")) dst[5] = NAN;
    if (fault("wrong")) dst[5] += 0.01f;
    while (fault("hang")) pause();
    return status;
}
