#include "shell/validator.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_POLICY policy = NULL;
    json_t *findings = json_array();
    if (policy_new("strict", &policy, NULL) < 0)
        abort();
    shell_validate((struct bytes){(const char *)data, size}, policy, findings);

    json_int_t previous = 1;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        json_int_t line = json_integer_value(json_object_get(json_array_get(findings, i), "line"));
        if (line < previous || i > 100)
            abort();
        previous = line;
    }
    json_decref(findings);
    return 0;
}
