#!/usr/bin/env lua
print("hello, " .. 6 * 7)
