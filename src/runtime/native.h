// The machine code that a context generates for its fused kernels on the CPU.
#pragma once

#include "src/runtime/backend.h"

typedef struct ty_native ty_native;

typedef struct ty_native_counts {
  int built, cached, failed;
} ty_native_counts;

typedef struct ty_native_service {
  // NULL when memory runs out. Nothing is started until code is asked for.
  ty_native *(*open)(void);
  // Stops a compiler that is at work, and unloads all code.
  void (*close)(ty_native *native);
  // If it is set to wait, every kernel requests its code at once, and does not run until compiling
  // has ended.
  void (*set_waiting)(ty_native *native, bool waits);
  bool (*waits)(const ty_native *native);
  ty_native_counts (*count)(ty_native *native);
} ty_native_service;

TY_DEFINE_SERVICE(native)
