/* The compiled twin of folding.fold_in_python, which documents it. */

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Longer searches mean crafted collisions. The caller then reads the block line by line. */
#define MOST_PROBES 200
#define PERIOD_DIGITS 12

typedef struct {
    const char *start;
    size_t size;
} Text;

typedef struct {
    Text event, symbol, rest;
    uint64_t hash, count, periods;
} Group;

typedef struct {
    Group *groups;
    uint32_t *buckets; /* groups, counted from 1; at most half are used */
    size_t count, bucket_count;
} Table;

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static int is_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }

static const char *after_spaces(const char *at, const char *end) {
    while (at < end && *at == ' ') at++;
    return at;
}

static const char *after_hex(const char *at, const char *end) {
    while (at < end && is_hex(*at)) at++;
    return at;
}

static int ends_time(const char *line, const char *colon) {
    const char *at = colon;
    while (at > line && is_digit(at[-1])) at--;
    return at > line && at[-1] == '.' && (colon - at == 6 || colon - at == 9);
}

/* Read a sample's line as far as its event. Return what follows that, or NULL. */
static const char *read_opening(const char *line, const char *end, Group *sample) {
    const char *at = line;
    do {
        if (!(at = memchr(at, ':', end - at))) return NULL;
    } while (!ends_time(line, at++));
    const char *digits = after_spaces(at, end);
    if (digits == at || digits == end || *digits == '0') return NULL;
    for (at = digits; at < end && is_digit(*at) && at - digits < PERIOD_DIGITS; at++)
        sample->periods = sample->periods * 10 + (*at - '0');
    const char *event = after_spaces(at, end);
    if (at == digits || event == at || !(at = memchr(event, ' ', end - event))) return NULL;
    if (at - event < 2 || at[-1] != ':') return NULL;
    sample->event = (Text){event, at - event - 1};
    return at + 1;
}

/* Take the symbol of the first frame, and return what follows its offset. */
static const char *read_symbol(const char *frames, const char *end, Group *sample) {
    const char *address = frames, *at, *plus;
    sample->symbol = (Text){frames, 0};
    if (end - address >= 2 && address[0] == '\n' && address[1] == '\t') address += 2;
    address = after_spaces(address, end);
    at = after_hex(address, end);
    if (at == address || at == end || *at++ != ' ') return frames;
    if (!(plus = memchr(at, '+', end - at)) || plus == at || memchr(at, '\n', plus - at)) return frames;
    if (end - plus < 3 || memcmp(plus, "+0x", 3)) return frames;
    const char *rest = after_hex(plus + 3, end);
    if (rest == plus + 3 || end - rest < 3 || memcmp(rest, " (", 2)) return frames;
    if (rest[2] != '/' && rest[2] != '[') return frames;
    sample->symbol = (Text){at, plus - at};
    return rest;
}

static uint64_t hashed(uint64_t hash, Text text) {
    uint64_t word, other = text.size;
    for (; text.size >= 16; text.start += 16, text.size -= 16) {
        memcpy(&word, text.start, 8);
        hash = (hash << 29 | hash >> 35) * 0x9E3779B97F4A7C15u + word;
        memcpy(&word, text.start + 8, 8);
        other = (other << 29 | other >> 35) * 0xC2B2AE3D27D4EB4Fu + word;
    }
    while (text.size--) other = other * 33 + (unsigned char)*text.start++;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15u + other;
    return (hash ^ hash >> 32) * 0xC2B2AE3D27D4EB4Fu;
}

static int same(Text a, Text b) { return a.size == b.size && !memcmp(a.start, b.start, a.size); }

/* Return the bucket that holds a sample's group, or the free one for it; NULL if too far. */
static uint32_t *bucket_of(const Table *table, const Group *sample) {
    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        uint32_t *bucket = &table->buckets[((sample->hash >> 32) + probe) & (table->bucket_count - 1)];
        if (!*bucket) return bucket;
        const Group *group = &table->groups[*bucket - 1];
        if (group->hash == sample->hash && same(group->rest, sample->rest) &&
            same(group->symbol, sample->symbol) && same(group->event, sample->event))
            return bucket;
    }
    return NULL;
}

static int grow(Table *table) {
    size_t count = table->bucket_count ? 4 * table->bucket_count : 1024;
    Group *groups = realloc(table->groups, count / 2 * sizeof(Group));
    if (!groups) return 0;
    table->groups = groups;
    free(table->buckets);
    if (!(table->buckets = calloc(count, sizeof(uint32_t)))) return 0;
    table->bucket_count = count;
    for (size_t index = 0; index < table->count; index++) {
        uint32_t *bucket = bucket_of(table, &groups[index]);
        if (!bucket) return 0;
        *bucket = (uint32_t)index + 1;
    }
    return 1;
}

static int add(Table *table, Group *sample) {
    if (2 * table->count >= table->bucket_count && !grow(table)) return 0;
    sample->hash = hashed(hashed(sample->event.size, sample->symbol), sample->rest);
    uint32_t *bucket = bucket_of(table, sample);
    if (!bucket) return 0;
    if (*bucket) {
        table->groups[*bucket - 1].count++;
        table->groups[*bucket - 1].periods += sample->periods;
    } else {
        table->groups[table->count++] = *sample;
        *bucket = (uint32_t)table->count;
    }
    return 1;
}

/* Return the number of lines, or -1 unless they are all samples. */
static Py_ssize_t add_samples(Table *table, const char *at, const char *end) {
    Py_ssize_t lines = 0;
    while (at < end) {
        Group sample = {.count = 1};
        const char *last = memchr(at, '\n', end - at);
        const char *frames = last && *at != '\t' ? read_opening(at, last, &sample) : NULL;
        if (!frames) return -1;
        for (lines++; last + 1 < end && (last[1] == '\t' || last[1] == '\n'); lines++)
            if (!(last = memchr(last + 1, '\n', end - last - 1))) return -1;
        const char *rest = read_symbol(frames, last, &sample);
        sample.rest = (Text){rest, last - rest};
        if (!add(table, &sample)) return -1;
        at = last + 1;
    }
    return lines;
}

static PyObject *listed(const Table *table) {
    PyObject *groups = PyList_New(table->count);
    for (size_t index = 0; groups && index < table->count; index++) {
        const Group *g = &table->groups[index];
        PyObject *group = Py_BuildValue("y#y#y#KK", g->event.start, (Py_ssize_t)g->event.size,
            g->symbol.start, (Py_ssize_t)g->symbol.size, g->rest.start, (Py_ssize_t)g->rest.size,
            (unsigned long long)g->count, (unsigned long long)g->periods);
        if (!group || PyList_SetItem(groups, index, group)) Py_CLEAR(groups);
    }
    return groups;
}

static PyObject *fold(PyObject *module, PyObject *arguments) {
    const char *block;
    Py_ssize_t size, start, end;
    if (!PyArg_ParseTuple(arguments, "y#nn", &block, &size, &start, &end)) return NULL;
    /* A sample takes over 16 bytes, so below this size no sum of periods can overflow. */
    if (start < 0 || start > end || end > size || end - start > 1 << 28) Py_RETURN_NONE;
    Table table = {0};
    Py_ssize_t lines;
    Py_BEGIN_ALLOW_THREADS /* so that the next block can be read meanwhile */
    lines = add_samples(&table, block + start, block + end);
    Py_END_ALLOW_THREADS
    PyObject *result = lines < 0 ? Py_NewRef(Py_None) : Py_BuildValue("Nn", listed(&table), lines);
    free(table.groups);
    free(table.buckets);
    return result;
}

static PyMethodDef methods[] = {{"fold", fold, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_folding", .m_methods = methods};

PyMODINIT_FUNC PyInit__folding(void) { return PyModuleDef_Init(&definition); }
