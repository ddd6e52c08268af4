#include <iostream>

int main() { std::cout << "hello, " << 6 * 7 << '\n'; }
