#include "policy/amounts.h"

#include "policy/spelling.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *spellings; /* separated by spaces; the first unit also goes without one */
    double factor;
};

struct measure {
    const char *what;
    const char *most_text;
    double most; /* far from overflow, whatever unit the kernel wants it in */
    bool whole;  /* a bare number may have no fraction */
    struct unit units[6];
};

static const struct measure sizes = {
    "a size, such as 256MiB or 1.5GiB",
    "1024TiB",
    0x1p50,
    true,
    {{"b byte bytes", 1},
     {"k kb ki kib", 0x1p10},
     {"m mb mi mib", 0x1p20},
     {"g gb gi gib", 0x1p30},
     {"t tb ti tib", 0x1p40}},
};

static const struct measure times = {
    "a time, such as 500ms, 30s, 2m, 24h or 7d",
    "3650d",
    3650 * 864e5,
    false,
    {{"s sec secs second seconds", 1e3},
     {"ms", 1},
     {"m min mins minute minutes", 6e4},
     {"h hr hour hours", 36e5},
     {"d day days", 864e5}},
};

static const struct measure counts = {"a whole number", "1000000000", 1e9, true, {{"", 1}}};

static const struct measure cpus = {
    "a number of processors, such as 2, 0.5 or 500m",
    "65536",
    65536e3,
    false,
    {{"", 1e3}, {"m", 1}},
};

static const struct unit *find_unit(const struct measure *measure, const char *text)
{
    text += strspn(text, " ");
    size_t len = strcspn(text, " ");
    if (text[len + strspn(text + len, " ")])
        return NULL;
    for (const struct unit *unit = measure->units; len && unit->spellings; unit++)
        for (const char *word = unit->spellings; *word; word += strspn(word, " ")) {
            if (strcspn(word, " ") == len && strncasecmp(word, text, len) == 0)
                return unit;
            word += strcspn(word, " ");
        }
    return len ? NULL : measure->units;
}

static int parse(const struct measure *measure, const char *text, uint64_t *out, struct err *err)
{
    const char *start = text + strspn(text, " ");
    char *end;
    double number = strtod(start, &end);
    bool decimal = (isdigit((unsigned char)*start) || *start == '.') && end > start &&
                   strspn(start, "0123456789.eE+-") >= (size_t)(end - start);
    const struct unit *unit = decimal ? find_unit(measure, end) : NULL;
    if (!unit)
        return err_set(err, -EINVAL, "'%.100s' is not %s", text, measure->what);
    number *= unit->factor;
    if (number > measure->most)
        return err_set(err, -EINVAL, "'%.100s' is more than %s", text, measure->most_text);
    uint64_t rounded = (uint64_t)number;
    rounded += number - (double)rounded >= 0.5 || (number > 0 && !rounded);
    if (measure->whole && unit->factor == 1 && (double)rounded != number)
        return err_set(err, -EINVAL, "'%.100s' is not %s", text, measure->what);
    *out = rounded;
    return 0;
}

int policy_parse_size(const char *text, uint64_t *bytes, struct err *err)
{
    return parse(&sizes, text, bytes, err);
}

int policy_parse_duration(const char *text, uint64_t *ms, struct err *err)
{
    return parse(&times, text, ms, err);
}

int policy_parse_count(const char *text, uint64_t *count, struct err *err)
{
    return parse(&counts, text, count, err);
}

int policy_parse_cpus(const char *text, uint64_t *millicpus, struct err *err)
{
    if (parse(&cpus, text, millicpus, err) < 0)
        return -EINVAL;
    /* The kernel's least quota is 1 ms in 100. */
    if (*millicpus && *millicpus < 10)
        return err_set(err, -EINVAL, "'%.100s' is less than 0.01", text);
    return 0;
}

char *policy_scalar_text(const json_t *value)
{
    if (json_is_boolean(value))
        return mem_strdup(json_is_true(value) ? "true" : "false");
    if (json_is_integer(value))
        return mem_printf("%lld", (long long)json_integer_value(value));
    if (json_is_real(value))
        return mem_printf("%.15g", json_real_value(value));
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? mem_strdup(text) : NULL;
}

int policy_parse_switch(const char *text, uint64_t *number, struct err *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *number = i % 2;
        if (spelling_same(text, words[i]))
            return 0;
    }
    return err_set(err, -EINVAL, "'%.100s' is not true or false", text);
}
