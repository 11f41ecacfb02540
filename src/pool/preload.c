#include "pool/preload.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Imports stand near the top; a huge program need not be read to its end. */
#define SCAN_MAX (256 * KIB)

enum { NUMPY = 1 << 0, PANDAS = 1 << 1, PYPLOT = 1 << 2, SCIPY = 1 << 3 };

static const struct {
    const char *package;
    const char *module;
    preload_set brings;
} heavy[] = {
    {"numpy", "numpy"},
    {"pandas", "pandas", NUMPY},
    {"matplotlib", "matplotlib.pyplot", NUMPY},
    {"scipy", "scipy", NUMPY},
    {"sklearn", "sklearn", NUMPY | SCIPY},
    {"sympy", "sympy"},
    {"seaborn", "seaborn", NUMPY | PANDAS | PYPLOT},
    {"statsmodels", "statsmodels.api", NUMPY | PANDAS | SCIPY},
    {"networkx", "networkx"},
    {"PIL", "PIL.Image"},
    {"plotly", "plotly.graph_objects"},
    {"openpyxl", "openpyxl"},
    {"bs4", "bs4"},
    /* These load only on demand, and each takes longer than its package. */
    {"scipy.stats", "scipy.stats"},
    {"scipy.optimize", "scipy.optimize"},
    {"scipy.integrate", "scipy.integrate"},
    {"scipy.interpolate", "scipy.interpolate"},
    {"scipy.linalg", "scipy.linalg"},
    {"scipy.signal", "scipy.signal"},
    {"scipy.sparse", "scipy.sparse"},
    {"scipy.spatial", "scipy.spatial"},
    {"sklearn.linear_model", "sklearn.linear_model"},
    {"sklearn.ensemble", "sklearn.ensemble"},
    {"sklearn.cluster", "sklearn.cluster"},
    {"sklearn.datasets", "sklearn.datasets"},
    {"sklearn.metrics", "sklearn.metrics"},
    {"sklearn.model_selection", "sklearn.model_selection"},
    {"sklearn.preprocessing", "sklearn.preprocessing"},
    {"sklearn.tree", "sklearn.tree"},
};

_Static_assert(COUNT_OF(heavy) <= 8 * sizeof(preload_set), "each package needs a bit");

static struct bytes next_word(struct bytes *line)
{
    size_t start = 0;
    while (start < line->len && !isalnum((unsigned char)line->data[start]) &&
           line->data[start] != '#')
        start++;
    size_t end = start;
    while (end < line->len && (isalnum((unsigned char)line->data[end]) || line->data[end] == '_' ||
                               line->data[end] == '.'))
        end++;
    struct bytes word = {line->data + start, end - start};
    *line = (struct bytes){line->data + end, line->len - end};
    return word;
}

static preload_set package_of(struct bytes module)
{
    preload_set set = 0;
    for (size_t i = 0; i < COUNT_OF(heavy); i++) {
        size_t len = strlen(heavy[i].package);
        if (module.len >= len && memcmp(module.data, heavy[i].package, len) == 0 &&
            (module.len == len || module.data[len] == '.'))
            set |= 1U << i | heavy[i].brings;
    }
    return set;
}

/* The names after `from scipy import` may be modules too. */
static preload_set scan_from(struct bytes statement)
{
    struct bytes module = next_word(&statement);
    preload_set set = package_of(module);
    for (struct bytes word; set && (word = next_word(&statement)).len;) {
        char name[64];
        snprintf(name, sizeof name, "%.*s.%.*s", (int)module.len, module.data, (int)word.len,
                 word.data);
        set |= package_of(bytes_of(name));
    }
    return set;
}

static preload_set scan_statement(struct bytes statement)
{
    struct bytes keyword = next_word(&statement);
    if (bytes_equal(keyword, "from"))
        return scan_from(statement);
    preload_set set = 0;
    for (struct bytes word; bytes_equal(keyword, "import") && (word = next_word(&statement)).len;)
        set |= package_of(word);
    return set;
}

static bool mentions(struct bytes code, const char *const *words)
{
    while (*words && !bytes_contain(code, *words))
        words++;
    return *words != NULL;
}

bool preload_may_change_fonts(struct bytes code)
{
    static const char *const words[] = {".ttf",   ".otf", ".ttc",         "fonts/", "fonts\"",
                                        "fonts'", "XDG_", "MPLCONFIGDIR", NULL};
    return mentions(code, words);
}

/* Packages are looked for, and read fonts, settings and variables, only as they are imported. */
static bool may_change_an_import(struct bytes code)
{
    static const char *const words[] = {"matplotlibrc",
                                        "mplstyle",
                                        "environ[",
                                        "environ.update",
                                        "putenv",
                                        "pip install",
                                        "environ.setdefault",
                                        "\"install\"",
                                        "'install'",
                                        "sys.path",
                                        "addsitedir",
                                        "chdir(",
                                        ".py'",
                                        ".py\"",
                                        NULL};
    return preload_may_change_fonts(code) || mentions(code, words);
}

preload_set preload_scan(struct bytes code)
{
    size_t len = code.len < SCAN_MAX ? code.len : SCAN_MAX;
    preload_set set = 0;
    size_t last_import = 0;
    for (size_t start = 0, end; start < len; start = end + 1) {
        for (end = start; end < len && code.data[end] != '\n' && code.data[end] != ';'; end++)
            continue;
        preload_set found = scan_statement((struct bytes){code.data + start, end - start});
        last_import = found & ~set ? start : last_import;
        set |= found;
    }
    if (may_change_an_import((struct bytes){code.data, last_import}))
        return 0;
    /* DataFrame.plot() imports it without a word. */
    if ((set & PANDAS) && (bytes_contain((struct bytes){code.data, len}, ".plot(") ||
                           bytes_contain((struct bytes){code.data, len}, ".plot.")))
        set |= PYPLOT;
    return set;
}

void preload_names(preload_set set, struct buf *into)
{
    for (size_t i = 0; i < COUNT_OF(heavy); i++)
        if (set & 1U << i)
            buf_printf(into, "%s%s", into->len ? "," : "", heavy[i].module);
}
