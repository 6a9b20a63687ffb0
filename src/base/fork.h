// Keeps a fork from copying what another thread has half done, such as loading a library.
#pragma once

#include <pthread.h>

// A fork waits until every such section has ended, so they must be short. They may nest, and they
// do not exclude each other.
void ty_fork_hold(void);
void ty_fork_release(void);

// pthread_once as one such section: the child would otherwise begin the work again.
void ty_once(pthread_once_t *once, void (*work)(void));
