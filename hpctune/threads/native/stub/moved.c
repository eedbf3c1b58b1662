/* Only for the linker: the functions that glibc has moved into libc since 2.17.
 *
 * Linked with a newer libc, the library would ask for them there, under versions that an older one
 * lacks, and the loader would end the process. Linked with this, it asks for no version. */
#define MOVED(name) void name(void) {}

MOVED(dlerror)
MOVED(dlopen)
MOVED(dlsym)
MOVED(pthread_attr_setstacksize)
MOVED(pthread_create)
MOVED(pthread_join)
MOVED(pthread_key_create)
MOVED(pthread_once)
MOVED(pthread_setspecific)
MOVED(pthread_sigmask)
