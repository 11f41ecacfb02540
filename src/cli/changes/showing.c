#include "cli/changes/showing.h"

#include "base/member.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/exit_status.h"
#include "cli/output.h"

#include <string.h>
#include <unistd.h>

static void put_escaped(FILE *to, struct bytes text)
{
    AUTO_BUF escaped = buf_with_max(4 * text.len + 16);
    text_add_escaped(&escaped, text.data, text.len);
    fputs(buf_text(&escaped), to);
}

static void put_member(FILE *to, const json_t *object, const char *key, const char *after)
{
    put_escaped(to, bytes_of(member_text_or(object, key, "")));
    fputs(after, to);
}

static bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

void show_sets(FILE *to, const json_t *answer)
{
    const json_t *sets = json_object_get(answer, "change_sets"), *set;
    for (size_t i = 0; (set = json_array_get(sets, i)); i++) {
        put_member(to, set, "change_set", "  ");
        put_member(to, set, "began", "  ");
        if (is_set(set, "interrupted") || is_set(set, "open"))
            fprintf(to, "%11s  ", is_set(set, "interrupted") ? "interrupted" : "open");
        else
            fprintf(to, "%7lld KiB  ", json_integer_value(json_object_get(set, "size")) / 1024);
        put_member(to, set, "folder", "\n");
    }
}

static void show_change(FILE *to, const json_t *change)
{
    bool is_added = member_is(change, "kind", "added"),
         is_deleted = member_is(change, "kind", "deleted");
    fprintf(to, "%-10s", is_added ? "added" : is_deleted ? "deleted" : "modified");
    put_member(to, change, "path",
               member_is(change, "type", "folder") ? "/"
               : member_is(change, "type", "link") ? "  (link)"
                                                   : "");
    const char *mode = member_text(change, "mode"), *old = member_text(change, "old_mode");
    if (mode && old && strcmp(mode, old) != 0) {
        fputs("  (mode ", to);
        put_member(to, change, "old_mode", " to ");
        put_member(to, change, "mode", ")");
    }
    if (is_set(change, "conflict"))
        fputs("  [conflict: the host has changed it too]", to);
    if (member_text(change, "caution")) {
        fputs("  [check it: ", to);
        put_member(to, change, "caution", "]");
    }
    fputc('\n', to);
}

void show_changes(FILE *to, const json_t *answer, size_t most)
{
    const json_t *changes = json_object_get(answer, "changes");
    size_t count = json_array_size(changes), left_out = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *change = json_array_get(changes, i);
        /* No number of harmless changes can push a caution out of sight. */
        if (i < most || member_text(change, "caution"))
            show_change(to, change);
        else
            left_out++;
    }
    if (left_out)
        fprintf(to, "and %zu more\n", left_out);
    fflush(to);
}

void show_warnings(const json_t *answer)
{
    const json_t *warnings = json_object_get(answer, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            err_log("%s", json_string_value(json_array_get(warnings, i)));
}

void show_done(enum changeset_verb verb, const json_t *answer)
{
    static const char *const done[] = {[CHANGES_APPLY] = "applied",
                                       [CHANGES_DISCARD] = "discarded",
                                       [CHANGES_REVERT] = "took back an apply of"};
    long long count = (long long)json_array_size(json_object_get(answer, "changes")) +
                      json_integer_value(json_object_get(answer, "omitted"));
    long long pending = json_integer_value(json_object_get(answer, "pending"));
    AUTO_FREE char *rest =
        mem_printf("; %lld still pending in %s", pending, member_text_or(answer, "change_set", ""));
    err_log("%s %lld %s%s", done[verb], count, count == 1 ? "change" : "changes",
            pending ? rest : "");
    show_warnings(answer);
}

/* Content can't pass for a heading: each of its lines starts with a space or a sign. */
static const char *colour_of(struct bytes line, bool *in_heading)
{
    if (text_starts(line.data, "diff --git ") || text_starts(line.data, "@@"))
        *in_heading = line.data[0] == 'd';
    if (*in_heading)
        return "\033[1m";
    return line.data[0] == '@'   ? "\033[36m"
           : line.data[0] == '+' ? "\033[32m"
           : line.data[0] == '-' ? "\033[31m"
                                 : NULL;
}

static void put_line(FILE *to, struct bytes line, const char *colour)
{
    fputs(colour ? colour : "", to);
    for (const char *tab; (tab = memchr(line.data, '\t', line.len)); fputc('\t', to)) {
        size_t len = (size_t)(tab - line.data);
        put_escaped(to, (struct bytes){line.data, len});
        line = (struct bytes){tab + 1, line.len - len - 1};
    }
    put_escaped(to, line);
    fputs(colour ? "\033[m\n" : "\n", to);
}

static void put_diff(FILE *to, struct bytes diff)
{
    const char *plain = getenv("NO_COLOR");
    bool has_colour = !(plain && *plain) && !text_same(getenv("TERM"), "dumb");
    bool in_heading = false, in_binary = false;
    for (size_t at = 0; at < diff.len && !ferror(to);) {
        const char *start = diff.data + at, *end = memchr(start, '\n', diff.len - at);
        struct bytes line = {start, end ? (size_t)(end - start) : diff.len - at};
        at += line.len + 1;
        if (in_binary && !text_starts(start, "diff --git "))
            continue;
        const char *colour = colour_of(line, &in_heading);
        in_binary = bytes_equal(line, "GIT binary patch");
        put_line(to, in_binary ? bytes_of("(binary content, which is not shown)") : line,
                 has_colour ? colour : NULL);
    }
}

static void page(struct bytes diff)
{
    AUTO_FREE char *less = path_search("less", "/usr/bin:/bin");
    const char *command = getenv("PAGER") ? getenv("PAGER") : less;
    setenv("LESS", "FRX", false);
    /* The user's own command, as for git and man. NOLINTNEXTLINE(cert-env33-c) */
    FILE *pager = command && *command ? popen(command, "we") : NULL;
    put_diff(pager ? pager : stdout, diff);
    if (pager)
        pclose(pager);
    fflush(stdout);
}

int show_diff(const json_t *answer)
{
    AUTO_BUF diff = buf_with_max(GIB);
    const char *base64 = member_text(answer, "diff_base64");
    if (!base64 || codec_add_unbase64(&diff, bytes_of(base64)) < 0) {
        err_log("the server sent no diff");
        return EXIT_OURS;
    }
    if (!isatty(STDOUT_FILENO))
        return output_bytes(buf_bytes(&diff));
    if (diff.len)
        page(buf_bytes(&diff));
    return 0;
}
