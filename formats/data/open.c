/* From a job's words to an open source: choosing the format, and reading its options. */
#include "formats/data/source.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

typedef enum { FORMAT_NPY, FORMAT_SAFETENSORS, FORMAT_IDX, FORMAT_CSV, FORMAT_TOKENS, FORMAT_COUNT } Format;

#define COMMON_KEYS "path", "format", "shape", "scale", "offset", "mean", "std"
#define WINDOW_KEYS "window", "stride", "shift"

static const char *const *const FORMAT_NAMES = NAMES("npy", "safetensors", "idx", "csv", "tokens");

static const struct {
    const char *const *suffixes;
    const char *const *keys;
    ArrayOpen *open;
} FORMATS[FORMAT_COUNT] = {
    [FORMAT_NPY] = {NAMES(".npy"), NAMES(COMMON_KEYS, WINDOW_KEYS, "transpose"), npy_open},
    [FORMAT_SAFETENSORS] = {NAMES(".safetensors"), NAMES(COMMON_KEYS, WINDOW_KEYS, "transpose", "tensor"),
                            safetensors_open_array},
    [FORMAT_IDX] = {NAMES(".idx", ".idx.gz", "-ubyte", "-ubyte.gz"), NAMES(COMMON_KEYS, "transpose"),
                    idx_open},
    [FORMAT_CSV] = {NAMES(".csv", ".csv.gz", ".tsv", ".tsv.gz"), NAMES(COMMON_KEYS, CSV_KEYS)},
    [FORMAT_TOKENS] = {NAMES(".txt"), NAMES(COMMON_KEYS, WINDOW_KEYS, "type")},
};

static int format_by_suffix(const char *path) {
    for (int format = 0; format < FORMAT_COUNT; format++) {
        for (const char *const *suffix = FORMATS[format].suffixes; *suffix; suffix++) {
            if (path_has_suffix(path, *suffix)) {
                return format;
            }
        }
    }
    return FORMAT_COUNT;
}

static bool choose_format(const char *path, const Entry *options, int *format, Error *error) {
    *format = format_by_suffix(path);
    if (entry_find(options, "columns")) {
        *format = FORMAT_CSV;
    } else if (*format == FORMAT_COUNT && (entry_find(options, "type") || entry_find(options, "window"))) {
        *format = FORMAT_TOKENS;
    }
    if (!entry_choice(entry_find(options, "format"), FORMAT_NAMES, format, error)) {
        return false;
    }
    if (*format == FORMAT_COUNT) {
        return REFUSE(error,
                      "%s: its name does not tell its format: give {path: ..., format: ...} with npy, "
                      "safetensors, idx, csv or tokens",
                      path);
    }
    return entry_check_keys(options, FORMATS[*format].keys, error);
}

static bool read_windows(const Entry *options, Windows *windows, Error *error) {
    const Entry *length = entry_find(options, "window");
    const Entry *stride = entry_find(options, "stride");
    const Entry *shift = entry_find(options, "shift");
    windows->used = length || stride || shift;
    return entry_integer(length, 1, MAX_ELEMENTS, &windows->length, error) &&
           entry_integer(stride, 1, MAX_ELEMENTS, &windows->stride, error) &&
           entry_integer(shift, 0, 1, &windows->shift, error);
}

static bool open_tokens(Samples *samples, const Entry *options, Error *error) {
    const Entry *type = entry_find(options, "type");
    if (!type && !path_has_suffix(samples->place, ".txt")) {
        return REFUSE(error, "%s: give its tokens' `type`: u8 for text, u16 or u32", samples->place);
    }
    const char *name = "u8";
    DType dtype = DTYPE_U8;
    if (!entry_text(type, &name, error)) {
        return false;
    }
    if (!dtype_from_name(name, &dtype)) {
        return entry_refuse(type, error, "'%s' is no type: give u8 for text, u16 or u32", name);
    }
    samples->source->windows.used = true;
    return raw_open(samples->source->arena, samples->place, dtype, &samples->source->array, error);
}

static const char GLOB_MARKS[] = "*?[\\";

/* The job's folder is text, whatever marks its name has. */
static const char *escaped(Arena *arena, const char *text) {
    char *copy = arena_allocate(arena, 2 * strlen(text) + 1);
    for (char *end = copy; *text; text++) {
        if (strchr(GLOB_MARKS, *text)) {
            *end++ = '\\';
        }
        *end++ = *text;
    }
    return copy;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void free_matches(void *matches) {
    globfree(matches);
}

static bool match_files(Samples *samples, const char *pattern, Error *error) {
    SampleSource *source = samples->source;
    if (!source->open || source->windows.used) {
        return REFUSE(error, "%s: a glob takes npy, safetensors or idx files, each one whole sample",
                      samples->place);
    }
    glob_t *matches = ARENA_NEW(source->arena, glob_t);
    int failure = glob(pattern, GLOB_NOSORT, NULL, matches);
    arena_defer(source->arena, free_matches, matches);
    if (failure) {
        return REFUSE(error, "%s: matches no file", samples->place);
    }
    qsort(matches->gl_pathv, matches->gl_pathc, sizeof(char *), compare_paths); /* Whatever the locale. */
    source->paths = matches->gl_pathv;
    samples->count = (int64_t)matches->gl_pathc;
    return true;
}

static bool open_file(Samples *samples, int format, const Entry *options, Error *error) {
    SampleSource *source = samples->source;
    if (format == FORMAT_TOKENS) {
        return open_tokens(samples, options, error);
    }
    if (format == FORMAT_CSV) {
        source->csv = csv_open(source->arena, samples->place, samples->name, options, error);
        source->array.tensor = source->csv ? csv_header_tensor(source->csv) : (Tensor){0};
        return source->csv != NULL;
    }
    const char *path = source->paths ? source->paths[0] : samples->place;
    return FORMATS[format].open(source->arena, path, source->tensor_name, &source->array, error);
}

static bool read_transposition(const Entry *entry, SampleSource *source, Error *error) {
    if (!entry) {
        return true;
    }
    int rank = source->windows.used ? 1 : source->array.tensor.shape.rank - !source->paths;
    if (!entry_shape(entry, 0, &source->transposition, error)) {
        return false;
    }
    Axes seen = 0;
    for (int place = 0; place < source->transposition.rank; place++) {
        int64_t axis = source->transposition.dims[place];
        seen |= axis < rank ? axis_bit((int)axis) : 0;
    }
    if (source->transposition.rank != rank || seen != axes_between(0, rank)) {
        return entry_refuse(entry, error, "must list each of a sample's %d axes once, counting from 0", rank);
    }
    return true;
}

static bool read_shape(const Entry *entry, Samples *samples, Error *error) {
    Shape shape = {0};
    samples->source->reshaped = entry != NULL;
    return !entry ||
           (entry_shape(entry, 1, &shape, error) && samples_fit(samples, samples->dtype, &shape, error));
}

static Samples *open_samples(Samples *samples, const char *path, const Entry *options, const char *job_path,
                             Error *error) {
    SampleSource *source = samples->source;
    Arena *arena = source->arena;
    samples->place = path_beside(arena, job_path, path);
    int format = FORMAT_COUNT;
    if (!choose_format(samples->place, options, &format, error) ||
        !read_windows(options, &source->windows, error) ||
        !entry_text(entry_find(options, "tensor"), &source->tensor_name, error) ||
        !scaling_read(arena, options, &source->scaling, error)) {
        return NULL;
    }
    source->open = FORMATS[format].open;
    if (strpbrk(path, "*?[") && !file_exists(samples->place) &&
        !match_files(samples, path_beside(arena, job_path ? escaped(arena, job_path) : NULL, path), error)) {
        return NULL;
    }
    bool opened = open_file(samples, format, options, error) &&
                  read_transposition(entry_find(options, "transpose"), source, error) &&
                  source_describe(samples, error) && read_shape(entry_find(options, "shape"), samples, error);
    return opened ? samples : NULL;
}

static Samples *samples_create(Arena *arena, const char *name) {
    Samples *samples = ARENA_NEW(arena, Samples);
    samples->name = arena_format(arena, "%s", name);
    samples->source = ARENA_NEW(arena, SampleSource);
    *samples->source = (SampleSource){.arena = arena, .tensor_name = samples->name};
    return samples;
}

Samples *samples_open(Arena *arena, const char *name, const Entry *value, const char *job_path,
                      Error *error) {
    const Entry *options = value->kind == ENTRY_MAP ? value : NULL;
    const Entry *path = options ? entry_require(options, "path", error) : value;
    if (!path) {
        return NULL;
    }
    if (path->kind != ENTRY_SCALAR) {
        entry_refuse(path, error, "must be the path of a data file");
        return NULL;
    }
    return open_samples(samples_create(arena, name), path->text, options, job_path, error);
}

Samples *samples_of_tensor(Arena *arena, const char *name, const Tensor *tensor, Error *error) {
    Samples *samples = samples_create(arena, name);
    samples->place = arena_format(arena, "'%s'", name);
    samples->source->array.tensor = *tensor;
    return source_describe(samples, error) ? samples : NULL;
}
