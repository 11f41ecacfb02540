/* What the readers of each tool's settings share. Whatever they return is the caller's to free. */
#pragma once

#include "planner/indexes/findings.h"

struct survey {
    const struct indexes_order *order;
    struct indexes *found;
    const char *tool;
    bool with_credentials;
    bool without_default;        /* the tool's public index is not to be allowed */
    struct strlist paths, texts; /* of the files that were read */
};

/* NULL for one that is unset or empty. Borrowed. */
const char *survey_variable(const char *name);
/* `rest` in the folder that `variable` names, or else in `in_home` of the home; or NULL. */
char *survey_path(const char *variable, const char *in_home, const char *rest);
/* The first on PATH that no run could have put there, or NULL. Its settings lie beside it. */
char *survey_program(const struct survey *survey, const char *name);
/* A file's text with no byte-order mark, borrowed. NULL if there is no file for the tool to read,
 * or if a run could have written it. `path` may be NULL. */
const char *survey_read(struct survey *survey, const char *path);
/* The same for a file in TOML, whose keys are added to `settings`. */
void survey_read_toml(struct survey *survey, const char *path, json_t *settings);
/* Warns that the tool's index can't be learned from `path`. */
void survey_give_up(struct survey *survey, const char *path, const char *why);
void survey_warn(struct survey *survey, const char *text);

/* Allows the URL's host. Returns the URL with no credentials and no query, or NULL unless it is
 * http or https. */
char *survey_allow(struct survey *survey, const char *url_text);
/* The same, but with a placeholder for its credentials: the URL's own, or else those that are
 * given, unless both are NULL, or else those in the caller's .netrc. */
char *survey_allow_login(struct survey *survey, const char *url_text, const char *given_user,
                         const char *given_password);
/* survey_allow_login() for each of the URLs that spaces divide. Joins those that are left. */
char *survey_allow_each(struct survey *survey, const char *urls);
void survey_allow_default(struct survey *survey, const char *url);

/* Notes each file read so far that holds a credential in this spelling, which may be NULL. */
void survey_note_secret(struct survey *survey, const char *spelling);
/* Makes `value` a secret for the URL's host, and returns its placeholder; or NULL. */
char *survey_hide(struct survey *survey, const char *url_text, const char *value);
/* Replaces each of the two that is secret with its placeholder. False if they can't be passed on.
 */
bool survey_hide_login(struct survey *survey, const char *url, char **user, char **password);
/* Has the run's `variable` name that file of authorities. `given` may be NULL. */
void survey_trust(struct survey *survey, const char *variable, const char *given);
/* Unless `value` is NULL. */
void survey_set(struct survey *survey, const char *variable, const char *value);

/* In place, at both ends. */
char *survey_trim(char *text);
/* As a tool spells a name of the user's choosing in a variable: PREFIX, NAME in capitals, SUFFIX.
 */
char *survey_variable_name(const char *prefix, const char *name, const char *suffix);
