#include "planner/indexes/netrc.h"

#include "base/mem.h"

#include <string.h>

#define SPACES " \t\r\n"

/* Ends the word in place. NULL at the end of the text. */
static char *next_word(char **rest, bool is_value)
{
    char *at = *rest + strspn(*rest, SPACES);
    while (*at == '#' && !is_value) {
        at += strcspn(at, "\n");
        at += strspn(at, SPACES);
    }
    if (!*at)
        return NULL;
    char *word = at, *end = at;
    bool quoted = *at == '"';
    for (at += quoted; *at && (quoted ? *at != '"' : !strchr(SPACES, *at)); at++) {
        at += quoted && at[0] == '\\' && at[1];
        *end++ = *at;
    }
    *rest = at + (*at != '\0');
    *end = '\0';
    return word;
}

/* It runs to an empty line. */
static void skip_macro(char **rest)
{
    for (bool empty = false; **rest && !empty;) {
        size_t len = strcspn(*rest, "\n");
        empty = strspn(*rest, "\r") == len;
        *rest += len + ((*rest)[len] != '\0');
    }
}

bool netrc_find(const char *text, const char *machine, char **user, char **password)
{
    AUTO_FREE char *copy = mem_strdup(text);
    const char *login = NULL, *secret = NULL;
    bool inside = false;
    for (char *rest = copy, *key; (key = next_word(&rest, false));) {
        bool starts = strcmp(key, "machine") == 0;
        if (strcmp(key, "default") == 0 || (starts && inside))
            break;
        const char *value = next_word(&rest, true);
        if (starts)
            inside = value && strcasecmp(value, machine) == 0;
        else if (strcmp(key, "macdef") == 0)
            skip_macro(&rest);
        else if (inside && (strcmp(key, "login") == 0 || strcmp(key, "user") == 0))
            login = value;
        else if (inside && strcmp(key, "password") == 0)
            secret = value;
    }
    *user = mem_strdup(login);
    *password = mem_strdup(secret);
    return login || secret;
}
