def hello = puts("hello, #{6 * 7}")
