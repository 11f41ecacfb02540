#include "session/search.h"

#include "base/fd.h"
#include "base/gitignore.h"
#include "base/text.h"
#include "session/file_task.h"
#include "session/survey.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#define FILE_MAX (16 * MIB)
/* Of a long line, on either side of the start of the match. */
#define SHOWN_BYTES 200

struct searching {
    const struct search *search;
    struct gitignore glob;
    char *wanted;
    json_t *matches;
    struct buf as_json; /* of the matches, to measure them */
    size_t unread;
};

/* A copy, in lower case if case is to be ignored. */
static char *comparable(const struct search *search, struct bytes text)
{
    char *copy = mem_copy(text.data, text.len);
    for (size_t i = 0; search->ignore_case && i < text.len; i++)
        copy[i] = (char)tolower((unsigned char)copy[i]);
    return copy;
}

static json_t *show_line(struct bytes line, size_t found)
{
    line.len -= line.len && line.data[line.len - 1] == '\r';
    size_t start = found > SHOWN_BYTES && line.len > 2 * SHOWN_BYTES ? found - SHOWN_BYTES : 0;
    start -= text_partial_tail(line.data, start);
    size_t len = line.len - start;
    if (len > 2 * SHOWN_BYTES)
        len = 2 * SHOWN_BYTES - text_partial_tail(line.data + start, 2 * SHOWN_BYTES);
    AUTO_FREE char *shown = mem_printf("%s%.*s%s", start ? "..." : "", (int)len, line.data + start,
                                       start + len < line.len ? "..." : "");
    return codec_json_string(shown);
}

/* Each returns whether there is room for more. */

static bool add_match(struct searching *searching, const char *name, size_t number, json_t *line)
{
    json_auto_t *match = json_pack("{so sI so}", "path", codec_json_path(bytes_of(name)), "line",
                                   (json_int_t)number, "text", line);
    return codec_add_json(&searching->as_json, match) == 0 &&
           json_array_append(searching->matches, match) == 0;
}

static bool search_content(struct searching *searching, const char *name, struct bytes content)
{
    AUTO_FREE char *text = comparable(searching->search, content);
    const char *line = text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0), *end;
    size_t number = 1;
    for (const char *found; (found = strstr(line, searching->wanted)); line = end) {
        for (; (end = strchrnul(line, '\n')) < found; line = end + 1)
            number++;
        struct bytes original = {content.data + (line - text), (size_t)(end - line)};
        if (!add_match(searching, name, number, show_line(original, (size_t)(found - line))))
            return false;
    }
    return true;
}

static bool search_file(void *context, const struct tree_entry *entry)
{
    struct searching *searching = context;
    if (!S_ISREG(entry->info.stx_mode) ||
        (searching->search->glob && !gitignore_covers(&searching->glob, entry->path, false)))
        return true;
    AUTO_FD fd = fd_open_beneath(entry->folder, entry->name, O_RDONLY, 0);
    AUTO_BUF content = buf_with_max(FILE_MAX);
    if (fd < 0 || entry->info.stx_size > FILE_MAX || fd_read_all(fd, &content) < 0) {
        searching->unread++;
        return true;
    }
    return strlen(buf_text(&content)) < content.len ||
           search_content(searching, entry->path, buf_bytes(&content));
}

static int perform(const struct place *place, const struct place *other, const void *details,
                   json_t **answer, struct err *err)
{
    (void)other;
    const struct search *search = details;
    AUTO_FREE char *wanted = comparable(search, bytes_of(search->text));
    struct searching searching = {search, .wanted = wanted, .matches = json_array(),
                                  .as_json = buf_with_max(search->max_bytes)};
    if (search->glob)
        gitignore_add(&searching.glob, "", bytes_of(search->glob));
    struct survey survey = {search_file, &searching, .own_files_only = true};
    int rc = survey_take(&survey, place, err);
    *answer = json_pack("{so sb sI}", "matches", searching.matches, "truncated", survey.truncated,
                        "unread", (json_int_t)searching.unread);
    strlist_free(&survey.left_out);
    gitignore_free(&searching.glob);
    buf_free(&searching.as_json);
    return rc;
}

int session_search(struct session *session, const char *path, const struct search *search,
                   struct session_reply reply, struct err *err)
{
    if (!search->text[0] || strchr(search->text, '\n') || strlen(search->text) > SEARCH_TEXT_MAX)
        return err_refuse(err, ERR_INVALID, "the text to find must be one line of 1 to %d bytes",
                          SEARCH_TEXT_MAX);
    if (search->glob && strlen(search->glob) > SEARCH_TEXT_MAX)
        return err_refuse(err, ERR_INVALID, "the glob is longer than %d bytes", SEARCH_TEXT_MAX);
    return file_task_start(session, (struct file_task){perform, path, .details = search}, reply,
                           err);
}
