/* The input is a `failure` frame if it parses as one, and standard error and the code either way.
 */
#include "explain/denials.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct frame frame;
    AUTO_POLICY policy = NULL;
    AUTO_STRLIST readable = {0};
    AUTO_STRLIST writable = {0};
    AUTO_STRLIST guarded = {0};
    if (policy_new(size % 2 ? "strict" : "standard", &policy, NULL) < 0)
        abort();
    strlist_add(&readable, "/usr");
    strlist_add(&writable, "/tmp");
    strlist_add(&guarded, "/workspace/.git/hooks");

    json_t *denials = json_array();
    for (enum level level = LEVEL_NAMESPACES; level < LEVEL_COUNT; level++) {
        struct evidence evidence = {
            .policy = policy,
            .level = level,
            .workspace = "/workspace",
            .readable = &readable,
            .writable = &writable,
            .guarded = &guarded,
            .failed = true,
            .errors = input,
            .failure = frame_parse(input, size, &frame) > 0 ? &frame : NULL,
            .code = input,
        };
        denials_infer(&evidence, denials);
        denials_infer_limit(&evidence);
    }
    for (size_t i = 0; i < json_array_size(denials); i++) {
        const char *hint = json_string_value(json_object_get(json_array_get(denials, i), "hint"));
        if (!hint || strpbrk(hint, "\n\r\033"))
            abort();
    }
    json_decref(denials);
    return 0;
}
