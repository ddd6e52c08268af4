// hlslc OPTIONS... OUTPUT SOURCE: compiles HLSL with dxcompiler.dll, which has DXC's options.
#define COBJMACROS
#include <d3dcommon.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SOURCE = 1 << 20 };

// MinGW has no header for DXC. These are the few methods that are called, in their places.
typedef struct {
    const void *bytes;
    SIZE_T size;
    UINT code_page;
} Source;

typedef struct Result {
    struct {
        void *unknown[3];
        HRESULT (*status)(struct Result *, HRESULT *);
        HRESULT (*output)(struct Result *, ID3DBlob **);
        HRESULT (*messages)(struct Result *, ID3DBlob **);
    } *call;
} Result;

typedef struct Compiler {
    struct {
        void *unknown[3];
        HRESULT (*compile)(struct Compiler *, const Source *, wchar_t **options, UINT32 count,
                           void *include_handler, REFIID, Result **);
    } *call;
} Compiler;

static const GUID COMPILER_CLASS = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID COMPILER_3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID OPERATION_RESULT = {0xcedb484a, 0xd4e9, 0x445a, {0xb9, 0x91, 0xca, 0x21, 0xca, 0x15, 0x7d, 0xc2}};

#define REQUIRE(holds, otherwise) ((holds) ? (void)0 : fail(otherwise))

static _Noreturn void fail(const char *why) {
    fprintf(stderr, "hlslc: %s\n", why);
    exit(2);
}

int wmain(int argc, wchar_t **argv) {
    REQUIRE(argc >= 3, "expected OPTIONS... OUTPUT SOURCE");
    static char text[MAX_SOURCE];
    FILE *file = _wfopen(argv[argc - 1], L"rb");
    REQUIRE(file, "cannot read the source");
    Source source = {text, fread(text, 1, sizeof text, file), CP_UTF8};
    REQUIRE(feof(file), "the source is larger than 1 MiB");

    HMODULE library = LoadLibraryA("dxcompiler.dll");
    REQUIRE(library, "cannot load dxcompiler.dll");
    HRESULT (*create)(REFCLSID, REFIID, Compiler **) = (void *)GetProcAddress(library, "DxcCreateInstance");
    Compiler *compiler = NULL;
    Result *result = NULL;
    HRESULT status = E_FAIL;
    ID3DBlob *blob = NULL;
    REQUIRE(create && SUCCEEDED(create(&COMPILER_CLASS, &COMPILER_3, &compiler)) &&
                SUCCEEDED(compiler->call->compile(compiler, &source, argv + 1, argc - 3, NULL,
                                                  &OPERATION_RESULT, &result)) &&
                SUCCEEDED(result->call->status(result, &status)),
            "the compiler did not start");
    if (SUCCEEDED(result->call->messages(result, &blob)) && blob)
        fprintf(stderr, "%.*s", (int)ID3D10Blob_GetBufferSize(blob), (char *)ID3D10Blob_GetBufferPointer(blob));
    if (FAILED(status))
        return EXIT_FAILURE;

    REQUIRE(SUCCEEDED(result->call->output(result, &blob)) && blob, "the compiler gave no output");
    file = _wfopen(argv[argc - 2], L"wb");
    REQUIRE(file && fwrite(ID3D10Blob_GetBufferPointer(blob), ID3D10Blob_GetBufferSize(blob), 1, file) &&
                fclose(file) == 0,
            "cannot write the output");
    return EXIT_SUCCESS;
}
