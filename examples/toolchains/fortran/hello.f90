program hello
  real, external :: sdot
  print '(a, i0)', 'hello, ', nint(sdot(1, [6.0], 1, [7.0], 1))
end program
