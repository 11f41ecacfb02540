#include "planner/template_safety.h"

#include "base/path.h"
#include "base/text.h"
#include "planner/path_trace.h"

#include <string.h>

struct survey {
    struct strlist installed;
    struct strlist granted; /* to the template */
    bool private_root;
};

static void survey_free(struct survey *survey)
{
    strlist_free(&survey->installed);
    strlist_free(&survey->granted);
}

static struct survey survey_new(const struct layout *layout, const struct interpreter *interpreter)
{
    struct survey survey = {.private_root = plan_traits(&layout->view)->private_root};
    strlist_add_all(&survey.installed, &layout->trusted);
    for (size_t i = 0; i < interpreter->prefixes.count; i++) {
        strlist_push(&survey.installed, path_absolute(interpreter->prefixes.items[i], "lib"));
        strlist_push(&survey.installed, path_absolute(interpreter->prefixes.items[i], "lib64"));
    }
    strlist_add_all(&survey.granted, &layout->granted);
    /* In a private root, it has a writable folder only as part of a readable one. */
    for (size_t i = 0; i < layout->writable.count; i++)
        if (!survey.private_root || path_holder(&layout->readable, layout->writable.items[i]))
            strlist_add(&survey.granted, layout->writable.items[i]);
    return survey;
}

/* Every run can read /usr, and images often keep their project in it. */
static bool is_project_in_usr(const char *path)
{
    static const char *const usual[] = {"/usr/lib",       "/usr/lib64",       "/usr/share",
                                        "/usr/local/lib", "/usr/local/lib64", "/usr/local/share"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (path_within(path, usual[i]))
            return false;
    return path_within(path, "/usr");
}

static bool holds_a_grant(const struct survey *survey, const char *path)
{
    for (size_t i = 0; i < survey->granted.count; i++)
        if (path_within(survey->granted.items[i], path))
            return true;
    return false;
}

static bool is_foreign(const struct survey *survey, const char *path, bool for_python)
{
    AUTO_STRLIST stops = {0};
    path_trace_stops(path, &stops);
    for (size_t i = 0; i < stops.count; i++)
        if (path_holder(&survey->granted, stops.items[i]) &&
            !path_holder(&survey->installed, stops.items[i]))
            return true;
    const char *real = stops.items[stops.count - 1];
    if (path_holder(&survey->installed, real))
        return false;
    /* Python finds nothing in a folder that it can't list, as Landlock has those above a grant. */
    if ((survey->private_root || !for_python) && holds_a_grant(survey, real))
        return true;
    return for_python && is_project_in_usr(real);
}

/* A relative path starts in the template's own empty folder. */
static char *find_in_variable(const struct survey *survey, const char *variable,
                              const char *separators)
{
    AUTO_FREE char *value = mem_strdup(strchrnul(variable, '='));
    for (char *rest = value + (*value == '='), *word; (word = strsep(&rest, separators));)
        if (word[0] == '/' && is_foreign(survey, word, text_starts(variable, "PYTHONPATH=")))
            return mem_strdup(word);
    return NULL;
}

char *template_safety_find_foreign(const struct layout *layout,
                                   const struct interpreter *interpreter,
                                   const struct strlist *variables)
{
    CLEANUP(survey_free) struct survey survey = survey_new(layout, interpreter);
    for (size_t i = 0; i < interpreter->paths.count; i++) {
        const char *path = interpreter->paths.items[i];
        if (!path_holder(&survey.installed, path) && is_foreign(&survey, path, true))
            return mem_strdup(path);
    }
    char *found = NULL;
    for (size_t i = 0; !found && i < variables->count; i++) {
        const char *variable = variables->items[i];
        found = find_in_variable(&survey, variable, ":");
        if (!found && text_starts(variable, "LD_")) /* the loader has more separators */
            found = find_in_variable(&survey, variable, ":; ");
    }
    return found;
}
