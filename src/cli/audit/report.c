#include "audit/report.h"
#include "base/fd.h"
#include "cli/audit/command.h"
#include "cli/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

struct settings {
    struct choice choice;
    const char *output;
};

static const struct flag flags[] = {
    {"output", 'o', FLAG_TEXT, offsetof(struct settings, output), "FILE",
     "write the page here, not to standard output"},
    AUDIT_CHOICE_FLAGS,
    {0},
};

static const struct usage usage = {
    .name = "audit report",
    .operands = "[FILE...]",
    .about =
        "Writes one self-contained HTML page: volume, latency and outcomes, the top violations "
        "and denials, and a table by agent.\n" AUDIT_FILES_HELP,
    .examples = "fumehood audit report --since 7d -o report.html\n",
    .groups = OPTIONS_POLICY,
    .flags = flags,
};

/* A slip such as `report -o audit.jsonl` must not cost a log. */
static bool holds_records(const char *path)
{
    struct stat info;
    char head[8];
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
           fd_read_text_at(AT_FDCWD, path, head, sizeof head) > 0 &&
           strncmp(head, "{\"v\":", 5) == 0;
}

static int save(const char *path, struct bytes page)
{
    if (!path || strcmp(path, "-") == 0)
        return output_bytes(page);
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    int rc = fd < 0 ? -errno : fd_write_all(fd, page.data, page.len);
    if (rc < 0)
        err_log("can't write %s: %s", path, strerror(-rc));
    return rc < 0 ? EXIT_OURS : 0;
}

static void feed(void *summary, const struct entry *entry)
{
    summary_feed(summary, entry);
}

static int write_report(const struct options *options, struct settings *settings)
{
    if (settings->output && holds_records(settings->output))
        return options_refuse(&usage, "--output names an audit log: %s", settings->output);
    AUTO_READERS readers = {0};
    struct err err;
    if (audit_choice_settle(&settings->choice, &err) < 0 ||
        audit_open_logs(options, false, &readers, NULL, &err) < 0)
        return output_error(&err);
    struct summary *summary = summary_new();
    struct walk walk = {&settings->choice.filter, feed, summary};
    AUTO_STRLIST names = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < readers.count; i++) {
        strlist_add(&names, reader_name(&readers.items[i]));
        rc = audit_walk(&readers.items[i], &walk, &err);
    }
    AUTO_BUF page = buf_with_max(64 * MIB);
    report_render(&page, summary, &names, walk.skipped_lines);
    summary_free(summary);
    audit_warn_of_skipped(walk.skipped_lines);
    return rc < 0 ? output_error(&err) : save(settings->output, buf_bytes(&page));
}

int audit_report(int argc, char **argv)
{
    struct settings settings = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &settings);
    if (status == OPTIONS_PARSED)
        status = write_report(&options, &settings);
    audit_choice_free(&settings.choice);
    return status;
}
