/* Finds the complete events of a Chrome trace, their numbers, and which of them say the same.
 *
 * A long trace repeats a few thousand events with other times. Python decodes only the first of
 * each kind, so this knows nothing of what an event means. It takes strict JSON only, and stops
 * at the first event that it is not sure of, which Python then reads.
 */

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { CAT, NAME, PID, TID, EVENT_TEXTS, MOST_TEXTS = 24 };
enum { TS, DUR, EVENT_NUMBERS, MOST_NUMBERS = 8 };
enum { DEEPEST = 32, SHORTEST_EVENT = 24 }; /* {"ph":"X","ts":0,"dur":0} has 25 bytes */

typedef const unsigned char *At; /* NULL after anything that is not strict JSON */
typedef struct { At start; size_t size; } Text;
typedef struct { Text names[MOST_TEXTS]; int count; } Names;

typedef struct {
    int phase, has_args;
    Text texts[MOST_TEXTS];
    double numbers[MOST_NUMBERS];
} Event;

typedef struct { Text whole; uint64_t hash; Text texts[MOST_TEXTS]; } Kind;

typedef struct {
    Names texts, numbers; /* of the arguments */
    Kind *kinds;
    int32_t *slots; /* an open hash table of places in `kinds`, plus 1 */
    size_t kind_count, slot_count;
} Scan;

/* A bytes object ends in a zero byte, which nothing below steps over. So no end is passed around. */

static inline int is_digit(unsigned char c) { return c >= '0' && c <= '9'; }

static inline At after_space(At at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    return at;
}

static inline At after_string(At at, int *escaped) {
    for (at++;; at++) {
        while (*at >= ' ' && *at != '"' && *at != '\\') at++;
        if (*at != '\\') return *at == '"' ? at + 1 : NULL;
        *escaped = 1;
        if (*++at == 'u') {
            if (at[1] == 'd' || at[1] == 'D') return NULL; /* it may be half a surrogate pair */
            if (strspn((const char *)at + 1, "0123456789abcdefABCDEF") < 4) return NULL;
        } else if (!*at || !strchr("\"\\/bfnrt", *at)) {
            return NULL;
        }
    }
}

static inline At after_digits(At at) {
    if (!is_digit(*at)) return NULL;
    while (is_digit(*at)) at++;
    return at;
}

static inline At after_number(At at) {
    at += *at == '-';
    at = *at == '0' ? at + 1 : after_digits(at);
    if (at && *at == '.') at = after_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E')) at = after_digits(at + 1 + (at[1] == '-' || at[1] == '+'));
    return at;
}

static At read_number(At at, double *value) {
    At end = after_number(at);
    if (!end) return NULL;
    /* Where the digits and the power of ten are both exact, one division rounds correctly. */
    uint64_t digits = 0;
    double scale = 1;
    At next = at;
    if (end - at <= 18) {
        for (; is_digit(*next); next++) digits = digits * 10 + (*next - '0');
        if (*next == '.')
            for (next++; is_digit(*next); next++) digits = digits * 10 + (*next - '0'), scale *= 10;
    }
    if (next == end && digits < (UINT64_C(1) << 53)) {
        *value = (double)digits / scale;
        return end;
    }
    char *stop;
    *value = PyOS_string_to_double((const char *)at, &stop, NULL);
    if (PyErr_Occurred()) PyErr_Clear();
    return (At)stop == end && fabs(*value) < 1e19 ? end : NULL;
}

/* Reads `"key":` and returns where its value starts. */
static inline At read_key(At at, Text *key) {
    int escaped = 0;
    At end = *at == '"' ? after_string(at, &escaped) : NULL;
    if (!end || escaped) return NULL;
    *key = (Text){at + 1, (size_t)(end - at) - 2};
    end = after_space(end);
    return *end == ':' ? after_space(end + 1) : NULL;
}

/* Steps to the next member of a list or object. Sets `closed` if there is none. */
static inline At next_member(At at, unsigned char closer, int first, int *closed) {
    if (!at) return NULL;
    at = after_space(at);
    if ((*closed = *at == closer)) return at + 1;
    return first ? at : *at == ',' ? after_space(at + 1) : NULL;
}

static At after_value(At at, int depth) {
    int ignored = 0, closed = 0;
    Text key;
    switch (*at) {
    case '"': return after_string(at, &ignored);
    case 't': return strncmp((const char *)at, "true", 4) ? NULL : at + 4;
    case 'f': return strncmp((const char *)at, "false", 5) ? NULL : at + 5;
    case 'n': return strncmp((const char *)at, "null", 4) ? NULL : at + 4;
    case '[':
    case '{': break;
    default: return after_number(at);
    }
    if (depth > DEEPEST) return NULL;
    unsigned char closer = *at == '[' ? ']' : '}';
    for (at = next_member(at + 1, closer, 1, &closed); at && !closed;) {
        if (closer == '}' && !(at = read_key(at, &key))) return NULL;
        at = next_member(after_value(at, depth + 1), closer, 0, &closed);
    }
    return at;
}

static inline int equal(Text a, Text b) {
    return a.size == b.size && (!a.size || (*a.start == *b.start && !memcmp(a.start, b.start, a.size)));
}

static inline int place_of(Text key, const Names *names) {
    for (int place = 0; place < names->count; place++)
        if (equal(key, names->names[place])) return place;
    return -1;
}

static inline At read_text(At at, Text *text) {
    At end = after_value(at, 0);
    if (text->start || !end) return NULL; /* a key that stands twice is for Python to judge */
    *text = (Text){at, (size_t)(end - at)};
    return end;
}

static At read_args(const Scan *scan, At at, Event *event) {
    int closed = 0, place;
    Text key;
    if (*at != '{' || event->has_args++) return NULL;
    for (at = next_member(at + 1, '}', 1, &closed); at && !closed;) {
        if (!(at = read_key(at, &key))) return NULL;
        if ((place = place_of(key, &scan->texts)) >= 0)
            at = read_text(at, &event->texts[EVENT_TEXTS + place]);
        else if ((place = place_of(key, &scan->numbers)) >= 0)
            at = read_number(at, &event->numbers[EVENT_NUMBERS + place]);
        else
            at = after_value(at, 0);
        at = next_member(at, '}', 0, &closed);
    }
    return at;
}

#define IS(word) (key.size == sizeof(word) - 1 && !memcmp(key.start, word, sizeof(word) - 1))

static At read_event(const Scan *scan, At at, Event *event) {
    int closed = 0;
    Text key;
    event->phase = event->has_args = 0;
    memset(event->texts, 0, (EVENT_TEXTS + scan->texts.count) * sizeof(Text));
    for (int place = 0; place < MOST_NUMBERS; place++) event->numbers[place] = NAN;
    if (*at != '{') return NULL;
    for (at = next_member(at + 1, '}', 1, &closed); at && !closed;) {
        if (!(at = read_key(at, &key))) return NULL;
        if (IS("ph")) {
            if (event->phase || *at != '"' || !at[1] || at[2] != '"') return NULL;
            event->phase = at[1];
            at += 3;
        }
        else if (IS("ts")) at = read_number(at, &event->numbers[TS]);
        else if (IS("dur")) at = read_number(at, &event->numbers[DUR]);
        else if (IS("cat")) at = read_text(at, &event->texts[CAT]);
        else if (IS("name")) at = read_text(at, &event->texts[NAME]);
        else if (IS("pid")) at = read_text(at, &event->texts[PID]);
        else if (IS("tid")) at = read_text(at, &event->texts[TID]);
        else if (IS("args")) at = read_args(scan, at, event);
        else at = after_value(at, 0);
        at = next_member(at, '}', 0, &closed);
    }
    return at;
}

static inline uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 29;
}

static uint64_t hash_of(const Text *texts, int count) {
    uint64_t hash = 0, word;
    for (int place = 0; place < count; place++) {
        Text text = texts[place];
        size_t done = 0;
        for (; done + 8 <= text.size; done += 8) memcpy(&word, text.start + done, 8), hash = mixed(hash, word);
        for (word = 1; done < text.size; done++) word = word << 8 | text.start[done];
        hash = mixed(hash, word);
    }
    return hash;
}

static int grow(Scan *scan) {
    size_t slot_count = scan->slot_count ? 2 * scan->slot_count : 1024;
    Kind *kinds = realloc(scan->kinds, slot_count / 2 * sizeof(Kind));
    if (kinds) scan->kinds = kinds;
    int32_t *slots = kinds ? calloc(slot_count, sizeof(int32_t)) : NULL;
    if (!slots) return 0;
    for (size_t kind = 0; kind < scan->kind_count; kind++) {
        size_t slot = kinds[kind].hash & (slot_count - 1);
        while (slots[slot]) slot = (slot + 1) & (slot_count - 1);
        slots[slot] = (int32_t)kind + 1;
    }
    free(scan->slots);
    scan->slots = slots, scan->slot_count = slot_count;
    return 1;
}

/* Returns the place of the first event that says the same, or -1 for lack of memory. */
static int32_t kind_of(Scan *scan, const Event *event, Text whole) {
    if (2 * scan->kind_count == scan->slot_count && !grow(scan)) return -1;
    int count = EVENT_TEXTS + scan->texts.count;
    uint64_t hash = hash_of(event->texts, count);
    size_t slot = hash & (scan->slot_count - 1);
    for (; scan->slots[slot]; slot = (slot + 1) & (scan->slot_count - 1)) {
        const Kind *kind = &scan->kinds[scan->slots[slot] - 1];
        int place = kind->hash == hash ? 0 : -1;
        while (place >= 0 && place < count && equal(kind->texts[place], event->texts[place])) place++;
        if (place == count) return scan->slots[slot] - 1;
    }
    Kind *kind = &scan->kinds[scan->kind_count++];
    kind->whole = whole, kind->hash = hash;
    memcpy(kind->texts, event->texts, count * sizeof(Text));
    return (scan->slots[slot] = (int32_t)scan->kind_count) - 1;
}

static int read_names(PyObject *given, Names *names, int most) {
    if (PyTuple_Size(given) > most) return PyErr_SetString(PyExc_ValueError, "too many names"), 0;
    for (names->count = 0; names->count < PyTuple_Size(given); names->count++) {
        char *start;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(given, names->count), &start, &size)) return 0;
        names->names[names->count] = (Text){(At)start, (size_t)size};
    }
    return 1;
}

/* The first event of each kind, as a JSON list. */
static PyObject *listed(const Scan *scan) {
    size_t size = scan->kind_count ? scan->kind_count + 1 : 2;
    for (size_t kind = 0; kind < scan->kind_count; kind++) size += scan->kinds[kind].whole.size;
    PyObject *list = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!list) return NULL;
    char *start = PyBytes_AsString(list), *at = start;
    for (size_t kind = 0; kind < scan->kind_count; kind++) {
        *at++ = ',';
        memcpy(at, scan->kinds[kind].whole.start, scan->kinds[kind].whole.size);
        at += scan->kinds[kind].whole.size;
    }
    start[0] = '[', start[size - 1] = ']';
    return list;
}

static PyObject *scan_events(PyObject *module, PyObject *args) {
    PyObject *text, *texts, *numbers, *result = NULL;
    const char *untimed;
    Scan scan = {0};
    (void)module;
    if (!PyArg_ParseTuple(args, "SO!O!s", &text, &PyTuple_Type, &texts, &PyTuple_Type, &numbers, &untimed)
        || !read_names(texts, &scan.texts, MOST_TEXTS - EVENT_TEXTS)
        || !read_names(numbers, &scan.numbers, MOST_NUMBERS - EVENT_NUMBERS))
        return NULL;
    if (PyBytes_Size(text) > INT32_MAX) return PyErr_Format(PyExc_ValueError, "too much text");
    At start = (At)PyBytes_AsString(text), at = start;
    /* A row is the event's kind, then its numbers. */
    size_t width = 1 + EVENT_NUMBERS + scan.numbers.count, rows = 0;
    Py_ssize_t seen = 0;
    double *table = malloc((PyBytes_Size(text) / SHORTEST_EVENT + 1) * width * sizeof(double));
    int32_t kind = table ? 0 : -1;
    for (Event event; kind >= 0; seen++) {
        At opening = after_space(at), end = read_event(&scan, opening, &event);
        if (!end || !event.phase || *after_space(end) != ',') break;
        if (event.phase == 'X') {
            if (isnan(event.numbers[TS]) || !(event.numbers[DUR] >= 0)) break;
            double *row = table + width * rows++;
            row[0] = kind = kind_of(&scan, &event, (Text){opening, (size_t)(end - opening)});
            memcpy(row + 1, event.numbers, (width - 1) * sizeof(double));
        } else if (!strchr(untimed, event.phase)) {
            break;
        }
        at = after_space(end) + 1;
    }
    if (kind < 0)
        PyErr_NoMemory();
    else
        result = Py_BuildValue("nnNy#", (Py_ssize_t)(at - start), seen, listed(&scan), (char *)table,
                               (Py_ssize_t)(rows * width * sizeof(double)));
    free(table), free(scan.kinds), free(scan.slots);
    return result;
}

static PyMethodDef methods[] = {
    {"scan", scan_events, METH_VARARGS, "See _scanner.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_scanner", NULL, 0, methods, NULL, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit__scanner(void) { return PyModule_Create(&definition); }
