program hello;
begin
  writeln('hello, ', 6 * 7)
end.
