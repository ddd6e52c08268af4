// The element types of buffers: parsing, printing and comparing one value.
#include "scalar.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "narrow integers are copied by prefix");

static const Scalar SCALARS[] = {
    {"i16", SIGNED, 2}, {"u16", UNSIGNED, 2}, {"i32", SIGNED, 4},   {"u32", UNSIGNED, 4},
    {"i64", SIGNED, 8}, {"u64", UNSIGNED, 8}, {"f32", FLOATING, 4}, {"f64", FLOATING, 8},
};

const Scalar *scalar_named(const char *name) {
    for (size_t i = 0; i < sizeof SCALARS / sizeof *SCALARS; i++)
        if (strcmp(SCALARS[i].name, name) == 0)
            return &SCALARS[i];
    return NULL;
}

static uint64_t largest_unsigned(const Scalar *type) {
    return UINT64_MAX >> (64 - 8 * type->size);
}

static double load_float(const Scalar *type, const void *value) {
    return type->size == sizeof(float) ? *(const float *)value : *(const double *)value;
}

bool scalar_parse(const Scalar *type, const char *text, void *value) {
    char *end;
    bool fits = true;
    int base = strstr(text, "0x") ? 16 : 10; // base 0 would read 010 as eight
    errno = 0;
    if (type->kind == SIGNED) {
        int64_t largest = (int64_t)(largest_unsigned(type) >> 1);
        int64_t number = strtoll(text, &end, base);
        fits = number <= largest && number >= -largest - 1;
        memcpy(value, &number, type->size);
    } else if (type->kind == UNSIGNED) {
        uint64_t number = strtoull(text, &end, base);
        fits = text[0] != '-' && number <= largest_unsigned(type);
        memcpy(value, &number, type->size);
    } else if (type->size == sizeof(float)) {
        *(float *)value = strtof(text, &end);
    } else {
        *(double *)value = strtod(text, &end);
    }
    return fits && errno == 0 && end != text && *end == '\0';
}

void scalar_print(const Scalar *type, const void *value, FILE *file) {
    if (type->kind == FLOATING) {
        int digits = type->size == sizeof(float) ? 9 : 17;
        fprintf(file, "%.*g", digits, load_float(type, value));
        return;
    }
    uint64_t bits = 0;
    memcpy(&bits, value, type->size);
    if (type->kind == SIGNED && bits > largest_unsigned(type) >> 1)
        fprintf(file, "%" PRId64, (int64_t)(bits | ~largest_unsigned(type)));
    else
        fprintf(file, "%" PRIu64, bits);
}

bool scalar_matches(const Scalar *type, const void *got, const void *wanted, double tolerance) {
    if (type->kind != FLOATING)
        return memcmp(got, wanted, type->size) == 0;
    double a = load_float(type, got), b = load_float(type, wanted);
    return a == b || fabs(a - b) <= tolerance || (isnan(a) && isnan(b));
}
