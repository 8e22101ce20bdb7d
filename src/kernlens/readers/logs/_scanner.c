/* The compiled twin of scanner.PythonScanner, which documents the methods. */

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *start;
    size_t size;
} Text;

typedef struct {
    char *data;
    size_t size, room;
} Buffer;

/* One slot's calls, as scanner.TOTALS unpacks them. All after `first` is about the later calls. */
typedef struct {
    int64_t first_line;
    double first;
    int64_t count;
    double total, low, high, squares;
    /* Until take_totals(), squares are of distances from one call. That needs no division. */
    double origin, distances;
} Totals;

typedef struct {
    uint64_t hash;
    size_t offset, size; /* of its opening and key, in Scanner.texts */
    uint32_t next;       /* the entry that followed it last time, counted from 1 */
    int32_t slot;
} Entry;

typedef struct {
    PyObject_HEAD
    Buffer totals, entries, texts;
    uint32_t *buckets; /* entries, counted from 1; at most half are used */
    size_t bucket_count;
    int64_t last_line;
    int keep_calls, busy;
} Scanner;

typedef struct {
    Text line, prefix, stamp, key, time;
    int64_t number;
    int32_t slot;
    double time_ms;
} Record;

/* One call of scan(). */
typedef struct {
    Text opening, hint;
    size_t hint_offset, widest;
    uint64_t seed;
    uint32_t previous;
    PyObject *classify;
    PyThreadState *released; /* NULL while it holds the GIL */
    Buffer others, lines, slots, times, starts;
} Pass;

/* A line that is left to Python. */
typedef struct {
    int64_t number;
    Text line;
} Other;

enum { FAILED = -1, UNSURE = 0, SURE = 1 };

/* A pass starts without the GIL, so that the next block is read meanwhile. Once it needs Python it
   keeps the GIL, since taking it for each new kernel would wait on other threads each time. */
static void hold_gil(Pass *pass) {
    if (pass->released) PyEval_RestoreThread(pass->released);
    pass->released = NULL;
}

/* What runs out of memory can't raise without the GIL, so its method does it here. */
static PyObject *failed(void) { return PyErr_Occurred() ? NULL : PyErr_NoMemory(); }

static int append(Buffer *buffer, const void *data, size_t size) {
    if (size == 0) return 0;
    if (size > buffer->room - buffer->size) {
        size_t room = (buffer->size + size) * 2;
        char *grown = realloc(buffer->data, room);
        if (!grown) return -1;
        buffer->data = grown;
        buffer->room = room;
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return 0;
}

static void release(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

static PyObject *as_bytes(const Buffer *buffer) {
    return PyBytes_FromStringAndSize(buffer->data, (Py_ssize_t)buffer->size);
}

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static const char *after_digits(const char *at, const char *end) {
    while (at < end && is_digit(*at)) at++;
    return at;
}

static const char *find(Text text, Text part) {
    const char *at = text.start, *end = text.start + text.size;
    for (; at < end && (at = memchr(at, part.start[0], (size_t)(end - at))); at++) {
        if ((size_t)(end - at) < part.size) break;
        if (memcmp(at, part.start, part.size) == 0) return at;
    }
    return NULL;
}

/* Convert as float() does. The text is a number of under 64 bytes. */
static double to_double(Pass *pass, Text text) {
    char copy[64];
    hold_gil(pass);
    memcpy(copy, text.start, text.size);
    copy[text.size] = '\0';
    return PyOS_string_to_double(copy, NULL, NULL);
}

/* Accept what %g prints, as scanner._TIME does. */
static int read_time(Pass *pass, Text text, double *value) {
    static const double TENS[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const char *at = text.start, *end = at + text.size;
    uint64_t digits = 0;
    size_t whole = 0, decimals = 0;
    for (; at < end && is_digit(*at); at++, whole++) digits = digits * 10 + (uint64_t)(*at - '0');
    if (whole == 0 || whole > 12 || (whole > 1 && text.start[0] == '0')) return 0;
    if (at < end && *at == '.') {
        for (at++; at < end && is_digit(*at); at++, decimals++)
            digits = digits * 10 + (uint64_t)(*at - '0');
        if (decimals == 0 || decimals > 20) return 0;
    }
    if (at == end && whole + decimals <= 15) {
        *value = (double)digits / TENS[decimals]; /* both are exact, so it rounds once */
        return 1;
    }
    if (at < end && !(end - at == 4 && at[0] == 'e' && (at[1] == '+' || at[1] == '-') &&
                      is_digit(at[2]) && is_digit(at[3])))
        return 0;
    *value = to_double(pass, text);
    return 1;
}

/* Return the end of the timestamp at `at`, after its comma; NULL if it is not one. */
static const char *after_stamp(const char *at, const char *end) {
    const char *stop = after_digits(at, end);
    if (stop - at > 20) return NULL;
    if (stop < end && *stop == '.') {
        at = stop + 1;
        stop = after_digits(at, end);
        if (stop == at || stop - at > 12) return NULL;
    }
    return stop < end && *stop == ',' ? stop + 1 : NULL;
}

static int split(Pass *pass, Record *record) {
    const char *start = record->line.start, *end = start + record->line.size, *at = start;
    const Text opening = pass->opening;
    if (record->line.size < opening.size) return UNSURE;
    if (memcmp(start, opening.start, opening.size) != 0) {
        const char *hint = find(record->line, pass->hint);
        if (!hint || (size_t)(hint - start) <= pass->hint_offset) return UNSURE;
        at = hint - pass->hint_offset;
        if (is_digit(at[-1]) || (size_t)(end - at) < opening.size ||
            memcmp(at, opening.start, opening.size) != 0)
            return UNSURE;
    }
    record->prefix = (Text){start, (size_t)(at - start)};
    const char *stamp = at + opening.size, *key = stamp, *time = end;
    if (key < end && is_digit(*key) && !(key = after_stamp(key, end))) return UNSURE;
    while (time > key && time[-1] != ',') time--;
    if (time == key) return UNSURE;
    record->stamp = (Text){stamp, (size_t)(key - stamp)};
    record->key = (Text){key, (size_t)(time - 1 - key)};
    record->time = (Text){time, (size_t)(end - time)};
    return read_time(pass, record->time, &record->time_ms);
}

static uint64_t hash_of(Text text, uint64_t hash) {
    for (size_t at = 0; at < text.size; at += 8) {
        uint64_t word = 0;
        if (text.size - at >= 8)
            memcpy(&word, text.start + at, 8);
        else
            memcpy(&word, text.start + at, text.size - at);
        hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 32;
    }
    return hash;
}

static Entry *entry_at(const Scanner *self, uint32_t number) {
    return (Entry *)self->entries.data + (number - 1);
}

static int matches(const Scanner *self, uint32_t number, Text opening, Text key) {
    const Entry *entry = entry_at(self, number);
    const char *text = self->texts.data + entry->offset;
    return entry->size == opening.size + key.size &&
           memcmp(text + opening.size, key.start, key.size) == 0 &&
           memcmp(text, opening.start, opening.size) == 0;
}

/* Make sure that there is a bucket for one more entry. */
static int reserve(Scanner *self) {
    size_t count = self->entries.size / sizeof(Entry);
    if (2 * count < self->bucket_count) return 0;
    size_t size = self->bucket_count ? 2 * self->bucket_count : 1024;
    uint32_t *buckets = count < INT32_MAX ? calloc(size, sizeof *buckets) : NULL;
    if (!buckets) return -1;
    for (uint32_t number = 1; number <= count; number++) {
        size_t at = (size_t)entry_at(self, number)->hash & (size - 1);
        while (buckets[at]) at = (at + 1) & (size - 1);
        buckets[at] = number;
    }
    free(self->buckets);
    self->buckets = buckets;
    self->bucket_count = size;
    return 0;
}

/* Ask Python about a key that is new. */
static int classify(Pass *pass, const Record *record, int32_t *slot) {
    int printable = 1;
    for (size_t at = 0; at < record->key.size; at++)
        printable &= (unsigned char)(record->key.start[at] - ' ') <= '~' - ' ';
    if (!printable) return UNSURE;
    hold_gil(pass);
    PyObject *answer = PyObject_CallFunction(
        pass->classify, "Ls#y#s#", (long long)record->number, record->stamp.start,
        (Py_ssize_t)record->stamp.size, record->key.start, (Py_ssize_t)record->key.size,
        record->time.start, (Py_ssize_t)record->time.size);
    if (!answer) return FAILED;
    int outcome = answer == Py_None ? UNSURE : PyArg_Parse(answer, "i", slot) ? SURE : FAILED;
    Py_DECREF(answer);
    return outcome;
}

/* A model runs its kernels in the same order in every step, so most lines need no hash. */
static int look_up(Scanner *self, Pass *pass, Record *record) {
    const Text opening = pass->opening, key = record->key;
    uint32_t number = pass->previous ? entry_at(self, pass->previous)->next : 0;
    if (!number || !matches(self, number, opening, key)) {
        if (reserve(self) < 0) return FAILED;
        uint64_t hash = hash_of(key, pass->seed);
        size_t mask = self->bucket_count - 1, at = (size_t)hash & mask;
        while ((number = self->buckets[at]) &&
               !(entry_at(self, number)->hash == hash && matches(self, number, opening, key)))
            at = (at + 1) & mask;
        if (!number) {
            Entry entry = {hash, self->texts.size, opening.size + key.size, 0, 0};
            int outcome = classify(pass, record, &entry.slot);
            if (outcome != SURE) return outcome;
            if (append(&self->texts, opening.start, opening.size) < 0 ||
                append(&self->texts, key.start, key.size) < 0 ||
                append(&self->entries, &entry, sizeof entry) < 0)
                return FAILED;
            number = self->buckets[at] = (uint32_t)(self->entries.size / sizeof entry);
        }
        if (pass->previous) entry_at(self, pass->previous)->next = number;
    }
    pass->previous = number;
    record->slot = entry_at(self, number)->slot;
    return SURE;
}

static int add(Scanner *self, int64_t line, int32_t slot, double time) {
    const Totals none = {0, 0, 0, 0, INFINITY, -INFINITY, 0, 0, 0};
    while ((size_t)slot >= self->totals.size / sizeof none)
        if (append(&self->totals, &none, sizeof none) < 0) return -1;
    Totals *totals = (Totals *)self->totals.data + slot;
    if (line > self->last_line) self->last_line = line;
    if (!totals->first_line || line < totals->first_line) {
        const Totals before = *totals;
        totals->first_line = line;
        totals->first = time;
        if (!before.first_line) return 0;
        time = before.first;
    }
    if (totals->count++ == 0) totals->origin = time;
    double distance = time - totals->origin;
    totals->distances += distance;
    totals->squares += distance * distance;
    totals->total += time;
    totals->low = time < totals->low ? time : totals->low;
    totals->high = time > totals->high ? time : totals->high;
    return 0;
}

static int book(Scanner *self, Pass *pass, const Record *record) {
    if (record->slot < 0) return 0;
    if (self->keep_calls) {
        Text stamp = record->stamp;
        double start = stamp.size ? to_double(pass, (Text){stamp.start, stamp.size - 1}) : NAN;
        if (append(&pass->lines, &record->number, sizeof record->number) < 0 ||
            append(&pass->slots, &record->slot, sizeof record->slot) < 0 ||
            append(&pass->times, &record->time_ms, sizeof record->time_ms) < 0 ||
            append(&pass->starts, &start, sizeof start) < 0)
            return -1;
    }
    return add(self, record->number, record->slot, record->time_ms);
}

static int hand_back(Pass *pass, const Record *record) {
    return append(&pass->others, &(Other){record->number, record->line}, sizeof(Other));
}

static PyObject *as_list(const Buffer *others) {
    Py_ssize_t count = (Py_ssize_t)(others->size / sizeof(Other));
    PyObject *list = PyList_New(count);
    for (Py_ssize_t at = 0; list && at < count; at++) {
        const Other *other = (const Other *)others->data + at;
        PyObject *pair = Py_BuildValue("Ly#", (long long)other->number, other->line.start,
                                       (Py_ssize_t)other->line.size);
        if (!pair || PyList_SetItem(list, at, pair) < 0) Py_CLEAR(list);
    }
    return list;
}

static size_t letters(Text text) {
    size_t count = 0;
    for (size_t at = 0; at < text.size; at++) {
        char c = text.start[at] | 0x20;
        if (c >= 'a' && c <= 'z' && c != 'e') count++;
    }
    return count;
}

/* Whether a line can't be more digits of the record above it, with that one's prefix or markup. */
static int is_prose(const Pass *pass, Text line, Text prefix) {
    for (size_t at = 0; at < line.size; at++) {
        char c = line.start[at];
        if (c < ' ' || c > '~' || c == '\\' || c == '^' || c == '<' || c == '&') return 0;
    }
    return letters(line) > letters(prefix) && !find(line, pass->hint) &&
           !find(line, (Text){"ESC[", 4});
}

/* Return the number of lines. Each record is held until the line after it shows that it ended. */
static int64_t scan_lines(Scanner *self, Pass *pass, Text block, int64_t first_line) {
    Record record = {0}, held = {0};
    int holding = 0, after_damage = 1;
    int64_t count = 0;
    for (const char *at = block.start, *end = at + block.size; at < end; count++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at)), *stop = newline ? newline : end;
        record.line = (Text){at, (size_t)(stop - at) - (stop > at && stop[-1] == '\r')};
        record.number = first_line + count;
        at = newline ? newline + 1 : end;
#ifdef __GNUC__
        if (end - at > 2048)
            for (int ahead = 1024; ahead < 1280; ahead += 64) __builtin_prefetch(at + ahead);
#endif

        int outcome = split(pass, &record);
        if (outcome == SURE && (outcome = look_up(self, pass, &record)) == FAILED) return -1;
        /* What stands before it may be the rest of a wrapped record. */
        int usable = outcome == SURE && !(after_damage && record.prefix.size);
        if (holding) {
            int ended = usable || is_prose(pass, record.line, held.prefix);
            if ((ended ? book(self, pass, &held) : hand_back(pass, &held)) < 0) return -1;
        }
        after_damage = outcome != SURE && (after_damage || find(record.line, pass->hint));
        holding = usable;
        if (usable) {
            held = record;
            if (record.line.size > pass->widest) pass->widest = record.line.size;
        } else if (hand_back(pass, &record) < 0) {
            return -1;
        }
    }
    return holding && hand_back(pass, &held) < 0 ? -1 : count;
}

/* classify() runs Python code in the middle of a scan, which must not move the tables. */
static int refuse_if_busy(const Scanner *self) {
    if (self->busy) PyErr_SetString(PyExc_RuntimeError, "the scanner is in use");
    return self->busy;
}

static PyObject *Scanner_scan(PyObject *object, PyObject *arguments) {
    Scanner *self = (Scanner *)object;
    Pass pass = {0};
    const char *block;
    Py_ssize_t block_size, opening_size, hint_size;
    long long first_line;
    if (!PyArg_ParseTuple(arguments, "y#Ly#y#O", &block, &block_size, &first_line,
                          &pass.opening.start, &opening_size, &pass.hint.start, &hint_size,
                          &pass.classify) ||
        refuse_if_busy(self))
        return NULL;
    pass.opening.size = (size_t)opening_size;
    pass.hint.size = (size_t)hint_size;
    const char *hint = hint_size ? find(pass.opening, pass.hint) : NULL;
    if (!hint || first_line < 1 || first_line > INT64_MAX / 2) {
        PyErr_SetString(PyExc_ValueError, "the opening must hold the hint, and lines count from 1");
        return NULL;
    }
    pass.hint_offset = (size_t)(hint - pass.opening.start);
    pass.seed = hash_of(pass.opening, (uint64_t)(uintptr_t)self);

    self->busy = 1;
    pass.released = PyEval_SaveThread();
    int64_t count = scan_lines(self, &pass, (Text){block, (size_t)block_size}, first_line);
    hold_gil(&pass);
    self->busy = 0;
    PyObject *others = count < 0 ? failed() : as_list(&pass.others), *result = NULL;
    if (others)
        result = Py_BuildValue("NLn(NNNN)", others, (long long)count, (Py_ssize_t)pass.widest,
                               as_bytes(&pass.lines), as_bytes(&pass.slots), as_bytes(&pass.times),
                               as_bytes(&pass.starts));
    release(&pass.others);
    release(&pass.lines);
    release(&pass.slots);
    release(&pass.times);
    release(&pass.starts);
    return result;
}

static PyObject *Scanner_add(PyObject *object, PyObject *arguments) {
    long long line;
    int slot;
    double time;
    if (!PyArg_ParseTuple(arguments, "Lid", &line, &slot, &time)) return NULL;
    if (line < 1 || slot < 0) {
        PyErr_SetString(PyExc_ValueError, "lines count from 1, and slots from 0");
        return NULL;
    }
    if (add((Scanner *)object, line, slot, time) < 0) return failed();
    Py_RETURN_NONE;
}

static PyObject *Scanner_last_line(PyObject *object, PyObject *unused) {
    (void)unused;
    return PyLong_FromLongLong(((Scanner *)object)->last_line);
}

static void forget(Scanner *self) {
    release(&self->totals);
    release(&self->entries);
    release(&self->texts);
    free(self->buckets);
    self->buckets = NULL;
    self->bucket_count = 0;
}

static PyObject *Scanner_take_totals(PyObject *object, PyObject *unused) {
    (void)unused;
    Scanner *self = (Scanner *)object;
    if (refuse_if_busy(self)) return NULL;
    for (size_t slot = 0; slot < self->totals.size / sizeof(Totals); slot++) {
        Totals *one = (Totals *)self->totals.data + slot;
        if (one->count) one->squares -= one->distances * one->distances / (double)one->count;
        if (one->squares < 0) one->squares = 0;
    }
    PyObject *totals = as_bytes(&self->totals);
    forget(self);
    return totals;
}

static int Scanner_init(PyObject *object, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    return PyArg_ParseTuple(arguments, "p", &((Scanner *)object)->keep_calls) ? 0 : -1;
}

static void Scanner_dealloc(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    forget((Scanner *)object);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"scan", Scanner_scan, METH_VARARGS, NULL},
    {"add", Scanner_add, METH_VARARGS, NULL},
    {"last_line", Scanner_last_line, METH_NOARGS, NULL},
    {"take_totals", Scanner_take_totals, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot type_slots[] = {
    {Py_tp_init, Scanner_init},
    {Py_tp_dealloc, Scanner_dealloc},
    {Py_tp_methods, methods},
    {0, NULL},
};

static PyType_Spec spec = {
    "kernlens.readers.logs._scanner.Scanner", sizeof(Scanner), 0, Py_TPFLAGS_DEFAULT, type_slots,
};

static int fill_module(PyObject *module) {
    PyObject *type = PyType_FromSpec(&spec);
    int status = type ? PyModule_AddObjectRef(module, "Scanner", type) : -1;
    Py_XDECREF(type);
    return status;
}

static PyModuleDef_Slot module_slots[] = {{Py_mod_exec, fill_module}, {0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_scanner", .m_slots = module_slots};

PyMODINIT_FUNC PyInit__scanner(void) { return PyModuleDef_Init(&definition); }
