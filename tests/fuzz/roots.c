/* A list of authorities, as network.ca_file may hold it. */
#include "egress/roots.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF der = buf_with_max(ROOTS_MAX);
    struct bytes rest = {(const char *)data, size};
    for (size_t before = size; roots_next(&rest, &der); before = rest.len)
        if (!der.len || rest.len + der.len >= before)
            abort();
    return 0;
}
