#include <stdio.h>

int main(void) { printf("hello, %d\n", 6 * 7); }
