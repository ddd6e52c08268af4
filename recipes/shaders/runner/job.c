// Reads a job's text and checks its results. docs/shaders.md describes the format.
#include "job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"

enum { MAX_ELEMENTS = 1 << 24, MAX_REPORTED = 16 };

static const char BLANKS[] = " \t\r\n";

typedef struct {
    const char *path;
    int line;
    char *rest; // of the line, for strtok_r
} Reader;

#define REJECT(reader, format, ...) \
    fail("%s:%d: " format, (reader)->path, (reader)->line __VA_OPT__(, ) __VA_ARGS__)

static char *next_word(Reader *reader) {
    return strtok_r(NULL, BLANKS, &reader->rest);
}

static char *needed_word(Reader *reader, const char *what) {
    char *word = next_word(reader);
    if (!word)
        REJECT(reader, "expected %s", what);
    return word;
}

static uint32_t parse_count(Reader *reader, const char *text) {
    uint32_t count;
    if (!scalar_parse(scalar_named("u32"), text, &count) || count == 0)
        REJECT(reader, "`%s` is not a positive count", text);
    return count;
}

// Appends the rest of the line, where `7*3` stands for `7 7 7`.
static void read_values(Reader *reader, const Scalar *type, Values *values) {
    for (char *word = needed_word(reader, "values"); word; word = next_word(reader)) {
        size_t repeats = 1;
        char *star = strchr(word, '*');
        if (star) {
            *star = '\0';
            repeats = parse_count(reader, star + 1);
        }
        if (values->count + repeats > MAX_ELEMENTS)
            REJECT(reader, "a buffer holds at most %d elements", MAX_ELEMENTS);
        values->bytes = resize(values->bytes, (values->count + repeats) * type->size);
        while (repeats--)
            if (!scalar_parse(type, word, values->bytes + values->count++ * type->size))
                REJECT(reader, "`%s` is not a value of type %s", word, type->name);
    }
}

static Buffer *buffer_named(Job *job, const char *name) {
    for (uint32_t i = 0; i < job->buffer_count; i++)
        if (strcmp(job->buffers[i].name, name) == 0)
            return &job->buffers[i];
    return NULL;
}

static Buffer *needed_buffer(Reader *reader, Job *job) {
    const char *name = needed_word(reader, "a name");
    Buffer *buffer = buffer_named(job, name);
    if (!buffer)
        REJECT(reader, "no buffer is named `%s`", name);
    return buffer;
}

static void read_buffer(Reader *reader, Job *job, BufferKind kind) {
    const char *name = needed_word(reader, "a name");
    if (buffer_named(job, name))
        REJECT(reader, "`%s` is declared twice", name);
    if (job->buffer_count == MAX_BUFFERS)
        REJECT(reader, "a job has at most %d buffers", MAX_BUFFERS);
    const Scalar *type = scalar_named(needed_word(reader, "a type"));
    if (!type)
        REJECT(reader, "the type must be one of " SCALAR_NAMES);
    if (kind == TEXEL && type->size != 4)
        REJECT(reader, "a texel buffer holds i32, u32 or f32");

    Buffer *buffer = &job->buffers[job->buffer_count++];
    *buffer = (Buffer){.name = resize(NULL, strlen(name) + 1), .kind = kind, .type = type};
    strcpy(buffer->name, name);
    read_values(reader, type, &buffer->values);
}

static void read_statement(Reader *reader, Job *job, const char *keyword) {
    if (strcmp(keyword, "buffer") == 0) {
        read_buffer(reader, job, STORAGE);
    } else if (strcmp(keyword, "uniform") == 0) {
        read_buffer(reader, job, UNIFORM);
    } else if (strcmp(keyword, "texel") == 0) {
        read_buffer(reader, job, TEXEL);
    } else if (strcmp(keyword, "dispatch") == 0) {
        for (int axis = 0; axis < 3; axis++)
            job->groups[axis] = parse_count(reader, needed_word(reader, "three group counts"));
    } else if (strcmp(keyword, "tolerance") == 0) {
        const char *word = needed_word(reader, "a number");
        if (!scalar_parse(scalar_named("f64"), word, &job->tolerance) || !(job->tolerance >= 0))
            REJECT(reader, "`%s` is not a tolerance", word);
    } else if (strcmp(keyword, "expect") == 0) {
        Buffer *buffer = needed_buffer(reader, job);
        read_values(reader, buffer->type, &buffer->expected);
    } else if (strcmp(keyword, "stride") == 0) {
        Buffer *buffer = needed_buffer(reader, job);
        buffer->stride = parse_count(reader, needed_word(reader, "a number of bytes"));
    } else {
        REJECT(reader, "`%s` is not buffer, uniform, texel, stride, dispatch, tolerance or expect",
               keyword);
    }
    const char *extra = next_word(reader);
    if (extra)
        REJECT(reader, "unexpected `%s`", extra);
}

// A job that checks nothing, or only the start of a buffer, would pass without proving anything.
static void require_expectations(const Job *job, const char *path) {
    bool any = false;
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        const Buffer *buffer = &job->buffers[i];
        if (buffer->expected.count == 0)
            continue;
        if (buffer->expected.count != buffer->values.count)
            fail("%s: `%s` has %zu elements, but %zu are expected", path, buffer->name,
                 buffer->values.count, buffer->expected.count);
        any = true;
    }
    if (!any)
        fail("%s: the job has no `expect` line", path);
}

// NULL at the end of the file.
static char *read_line(FILE *file) {
    char *line = NULL;
    for (size_t length = 0, room = 256;; room *= 2) {
        line = resize(line, room);
        bool has_more = fgets(line + length, room - length, file);
        length += has_more ? strlen(line + length) : 0;
        if (length > 0 && (!has_more || line[length - 1] == '\n'))
            return line;
        if (!has_more)
            return free(line), NULL;
    }
}

Job job_read(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        fail("cannot read %s: %s", path, strerror(errno));

    Job job = {.groups = {1, 1, 1}};
    Reader reader = {.path = path};
    for (char *line; (line = read_line(file)); free(line)) {
        reader.line++;
        line[strcspn(line, "#")] = '\0';
        const char *keyword = strtok_r(line, BLANKS, &reader.rest);
        if (keyword)
            read_statement(&reader, &job, keyword);
    }
    if (ferror(file))
        fail("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    require_expectations(&job, path);
    return job;
}

void job_print(const Job *job) {
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        const Buffer *buffer = &job->buffers[i];
        printf("%s:", buffer->name);
        for (size_t at = 0; at < buffer->values.count; at++) {
            putchar(' ');
            scalar_print(buffer->type, buffer->values.bytes + at * buffer->type->size, stdout);
        }
        putchar('\n');
    }
}

bool job_check(const Job *job) {
    size_t wrong = 0;
    for (uint32_t i = 0; i < job->buffer_count; i++) {
        const Buffer *buffer = &job->buffers[i];
        for (size_t at = 0; at < buffer->expected.count; at++) {
            const void *got = buffer->values.bytes + at * buffer->type->size;
            const void *wanted = buffer->expected.bytes + at * buffer->type->size;
            if (scalar_matches(buffer->type, got, wanted, job->tolerance) || ++wrong > MAX_REPORTED)
                continue;
            fprintf(stderr, PROGRAM ": %s[%zu] is ", buffer->name, at);
            scalar_print(buffer->type, got, stderr);
            fputs(", expected ", stderr);
            scalar_print(buffer->type, wanted, stderr);
            fputc('\n', stderr);
        }
    }
    if (wrong > MAX_REPORTED)
        fprintf(stderr, PROGRAM ": and %zu more\n", wrong - MAX_REPORTED);
    return wrong == 0;
}
