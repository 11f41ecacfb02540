/* OpenSSL's archive refers to these. In a static program they would load the host's libraries, so
 * the link puts a refusal in the place of each, as it does for those of cli/no_nss.c. */
#include <netdb.h>
#include <stddef.h>

void *refuse_dlopen(const char *path, int flags) __asm__("__wrap_dlopen");
struct hostent *refuse_gethostbyname(const char *name) __asm__("__wrap_gethostbyname");

void *refuse_dlopen(const char *path, int flags)
{
    (void)path, (void)flags;
    return NULL;
}

struct hostent *refuse_gethostbyname(const char *name)
{
    (void)name;
    return NULL;
}
