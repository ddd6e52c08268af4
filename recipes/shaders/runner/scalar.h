// The element types of buffers: parsing, printing and comparing one value.
#ifndef RUNNER_SCALAR_H
#define RUNNER_SCALAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

typedef struct {
    const char *name;
    enum { SIGNED, UNSIGNED, FLOATING } kind;
    size_t size;
} Scalar;

#define SCALAR_NAMES "i16, u16, i32, u32, i64, u64, f32, f64"

// NULL if no type has that name.
const Scalar *scalar_named(const char *name);

// False if `text` is not a number, or is out of the type's range.
bool scalar_parse(const Scalar *type, const char *text, void *value);

void scalar_print(const Scalar *type, const void *value, FILE *file);

// Integers must be equal. Floats may be `tolerance` apart, and a NaN matches any NaN.
bool scalar_matches(const Scalar *type, const void *got, const void *wanted, double tolerance);

#endif
