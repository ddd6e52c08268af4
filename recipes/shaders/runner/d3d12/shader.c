#include "shader.h"

#include <errno.h>
#include <string.h>

#include "fail.h"

enum { DIGEST_AT = 4, PART_COUNT_AT = 28, PART_HEADER = 8 };

static uint32_t word_at(const Shader *shader, size_t at) {
    uint32_t word;
    if (at > shader->size || shader->size - at < sizeof word)
        fail("the shader is cut short");
    return memcpy(&word, shader->bytes + at, sizeof word), word;
}

static bool has_tag(const Shader *shader, size_t at, const char tag[4]) {
    return memcmp(&(uint32_t){word_at(shader, at)}, tag, 4) == 0;
}

// The part PSV0 has a block about the shader, and then each resource's type, space and register.
static void read_views(Shader *shader, size_t at) {
    at += 4 + (size_t)word_at(shader, at);
    uint32_t count = word_at(shader, at);
    for (size_t i = 0; i < count; i++) {
        size_t entry = at + 8 + i * word_at(shader, at + 4);
        uint32_t type = word_at(shader, entry), slot = word_at(shader, entry + 8);
        if (type < CONSTANTS || type > WRITE_STRUCTURED || word_at(shader, entry + 4) != 0 ||
            slot >= MAX_BUFFERS || shader->views[slot] != UNUSED)
            fail("the shader's resource %zu is no buffer with a register of its own", i);
        shader->views[slot] = type;
    }
}

Shader shader_read(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot read %s: %s", path, strerror(errno));
    Shader shader = {};
    for (size_t room = 1 << 16; !feof(file) && !ferror(file); room *= 2) {
        shader.bytes = resize(shader.bytes, room);
        shader.size += fread(shader.bytes + shader.size, 1, room - shader.size, file);
    }
    fclose(file);
    if (!has_tag(&shader, 0, "DXBC"))
        fail("%s is not DXIL", path);
    if (!word_at(&shader, DIGEST_AT) && !word_at(&shader, DIGEST_AT + 4))
        fail("%s is not signed", path);
    for (size_t i = 0; i < word_at(&shader, PART_COUNT_AT); i++) {
        size_t part = word_at(&shader, PART_COUNT_AT + 4 + 4 * i);
        if (has_tag(&shader, part, "PSV0"))
            return read_views(&shader, part + PART_HEADER), shader;
    }
    fail("%s does not list its resources", path);
}
