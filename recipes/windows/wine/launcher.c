// Starts a step's script inside Wine as frit.exe would, and writes down its whole exit code.
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define FOLDER "Z:\\frit\\windows\\"

enum { MAX_TEXT = 1 << 20 };

static _Noreturn void fail(const char *doing, const char *what) {
    fprintf(stderr, "run-windows: cannot %s %s: error %lu\n", doing, what, GetLastError());
    exit(EXIT_FAILURE);
}

// A file of UTF-8 as UTF-16, with two NULs after it.
static wchar_t *read_text(const char *path) {
    static char bytes[MAX_TEXT];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    wchar_t *text = calloc(size + 2, sizeof *text);
    if (!size || size == sizeof bytes || !text ||
        !MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, bytes, size, text, size))
        fail("read", path);
    fclose(file);
    return text;
}

int main(void) {
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION started;
    DWORD code;
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    if (!CreateProcessW(read_text(FOLDER "program"), read_text(FOLDER "command"), NULL, NULL, TRUE,
                        CREATE_UNICODE_ENVIRONMENT, read_text(FOLDER "environment"), L"Z:\\build",
                        &startup, &started))
        fail("start", "the shell");
    if (WaitForSingleObject(started.hProcess, INFINITE) != WAIT_OBJECT_0 ||
        !GetExitCodeProcess(started.hProcess, &code))
        fail("wait for", "the shell");
    FILE *file = fopen(FOLDER "exit\\code", "wb");
    if (!file || fprintf(file, "%lu\n", code) < 0 || fclose(file))
        fail("write", "the exit code");
    return code != 0;
}
