/* gprofng before 2.41 intercepts only the old version of pthread_create. Preloaded as the version
 * that glibc 2.34 added, this sends a program's calls to the old one. In glibc they are the same. */
#define _GNU_SOURCE
#include <dlfcn.h>

typedef int create(void *thread, const void *attributes, void *start, void *argument);

int pthread_create(void *thread, const void *attributes, void *start, void *argument) {
    create *old = (create *)dlvsym(RTLD_DEFAULT, "pthread_create", "GLIBC_2.2.5");
    return old(thread, attributes, start, argument);
}
