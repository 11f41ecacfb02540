/* The readers of package managers' settings, and of the URLs in them. */
#include "egress/target.h"
#include "planner/indexes/netrc.h"
#include "planner/indexes/toml.h"
#include "planner/indexes/tools.h"
#include "planner/indexes/xml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = mem_copy((const char *)data, size), *user = NULL, *password = NULL;
    AUTO_STRLIST settings = {0};
    json_decref(toml_parse(text, NULL));
    json_decref(xml_parse(text, NULL));
    netrc_find(text, "a.test", &user, &password);
    npm_parse(text, &settings);
    pip_parse(bytes_of(text), "global", &settings);
    const char *index = strlist_get(&settings, "PIP_INDEX_URL");
    struct url url;
    struct target target;
    if (index && url_split(bytes_of(index), &url) && url_target(&url, &target) &&
        (target.port == 0 || bytes_contain(url.authority, "@")))
        abort();
    return 0;
}
