package = "hello"
version = "1-1"
source = { url = "." }
build = { type = "builtin", modules = {}, install = { bin = { hello = "hello.lua" } } }
