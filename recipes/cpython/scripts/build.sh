#!/bin/bash
# Builds the CPython in /in/src and installs it under /out/usr/local.
# JIT is the value of --enable-experimental-jit; configure takes the compiler's flags from OPT.
set -euo pipefail

# ccache stands in under the compilers' own names, so that sysconfig does not record it and the
# output is the same without it.
if [[ -d /cache/ccache ]]; then
    export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=/cache/ccache CCACHE_TEMPDIR=/tmp/ccache
    # File times are fixed and inode numbers mean nothing: only bytes tell two files apart.
    export CCACHE_COMPILERCHECK=content CCACHE_NOINODECACHE=1
fi

# With --incremental the Makefile is already here, and runs configure again when it must.
if [[ ! -f Makefile ]]; then
    # Under `nice -n 19`, which steps inherit, configure would conclude that nice() is broken.
    ac_cv_broken_nice=no CCACHE_DISABLE=1 /in/src/configure --quiet --prefix=/usr/local \
        --enable-experimental-jit="$JIT" --without-ensurepip --without-static-libpython
fi
# The Makefile does not know that the JIT's templates depend on the headers.
if [[ -f jit_stencils.h && -n $(find /in/src/Include /in/src/Python -name '*.h' -newer jit_stencils.h) ]]; then
    rm jit_stencils.h
fi
make --silent -j"$FRIT_JOBS"

# `make install` would compile every test at three optimisation levels, which takes longer than
# the rest of an incremental build. It cannot be switched off, but --help makes it do nothing.
make --silent install DESTDIR=/out COMPILEALL_OPTS=--help >/dev/null
/out/usr/local/bin/python3 -B -m compileall -q -f -s /out -p / \
    -x '/(idlelib|tkinter|turtledemo)/|/test/(?!support/|libregrtest/)' /out/usr/local/lib/python3.*
