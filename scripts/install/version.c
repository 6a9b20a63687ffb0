// The least that a host can be.
#include <stdio.h>
#include <tycho.h>

int main(void) { return puts(tycho_version()) < 0; }
