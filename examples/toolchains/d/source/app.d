import std.stdio;

void main() { writeln("hello, ", 6 * 7); }
