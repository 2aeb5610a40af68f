#include <cstdio>

int Best();

int main() { std::printf("%d\n", Best()); }
