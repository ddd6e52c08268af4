// Compiled with a precompiled header, this file becomes the code of that header's inline functions.
