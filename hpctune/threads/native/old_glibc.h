/* Included before every file. glibc 2.32 and 2.34 gave these functions new symbol versions, and a
 * preloaded library that asks for a version that the process lacks ends it at once. */
#pragma once
#include <features.h>

#if defined(__GLIBC__) && !defined(__ASSEMBLER__)
#if defined(__x86_64__)
#define OLDEST(name) __asm__(".symver " #name "," #name "@GLIBC_2.2.5")
#elif defined(__aarch64__)
#define OLDEST(name) __asm__(".symver " #name "," #name "@GLIBC_2.17")
#else
#error "the thread library supports x86-64 and aarch64"
#endif

OLDEST(dlerror);
OLDEST(dlopen);
OLDEST(dlsym);
OLDEST(pthread_attr_setstacksize);
OLDEST(pthread_create);
OLDEST(pthread_join);
OLDEST(pthread_key_create);
OLDEST(pthread_once);
OLDEST(pthread_setspecific);
OLDEST(pthread_sigmask);
#endif
