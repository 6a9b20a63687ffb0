// Preloaded into stock lua5.4, after a sanitizer's runtime, by scripts/test.

#include <setjmp.h>
#include <stdlib.h>

// The shells and tools that a spec starts must not inherit the runtime: their leaks are not ours.
__attribute__((constructor)) static void stop_preloading(void) { unsetenv("LD_PRELOAD"); }

// A fortified Lua raises errors through this function. The thread sanitizer does not intercept it,
// so it would keep the skipped frames until its shadow stack overflowed.
void __longjmp_chk(jmp_buf target, int value) { longjmp(target, value); }
