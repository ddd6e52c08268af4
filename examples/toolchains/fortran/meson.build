project('hello', 'fortran')
executable('hello', 'hello.f90', dependencies: dependency('blas'))
