#include "audit/report.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/whole_file.h"
#include "cli/audit/choice.h"
#include "cli/audit/command.h"
#include "cli/audit/logs.h"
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
    .about = "Writes one self-contained HTML page: volume, latency and outcomes, usage by tenant, "
             "the causes of failure, the limits that were hit, the top violations "
             "and denials, and a table by agent.\n" AUDIT_FILES_HELP,
    .examples = "fumehood audit report --since 7d -o report.html\n"
                "fumehood audit report --config service.yaml -o report.html\n",
    .groups = OPTIONS_POLICY,
    .flags = flags,
};

static int write_in_place(const char *path, struct bytes page)
{
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    return fd < 0 ? -errno : fd_write_all(fd, page.data, page.len);
}

static int replace(const char *path, struct bytes page)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    struct whole_file file;
    AUTO_FD fd = whole_file_begin(&file, folder, path_name(path));
    /* A file that is mounted, or in a folder that is not ours, may still be ours to write. */
    if (fd == -EBUSY || fd == -EACCES)
        return write_in_place(path, page);
    int rc = fd < 0 ? fd : fd_write_all(fd, page.data, page.len);
    if (rc == 0 && (rc = whole_file_close(&fd)) == 0)
        rc = whole_file_replace(&file, folder, path_name(path));
    whole_file_discard(&file, folder);
    return rc;
}

static int save(const char *path, struct bytes page)
{
    if (!path || strcmp(path, "-") == 0)
        return output_bytes(page);
    struct stat info;
    bool is_file = lstat(path, &info) == 0 && S_ISREG(info.st_mode);
    int rc = is_file ? replace(path, page) : write_in_place(path, page);
    if (rc < 0)
        err_log("can't write %s: %s", path, strerror(-rc));
    return rc < 0 ? EXIT_OURS : 0;
}

static bool feed(void *summary, const struct entry *entry)
{
    summary_feed(summary, entry);
    return true;
}

static int render(struct buf *page, struct logs *logs, const struct choice *choice, struct err *err)
{
    struct summary *summary = summary_new();
    struct visitor visitor = {&choice->filter, feed, summary};
    AUTO_BUF scope = buf_with_max(8 * MIB);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < logs->readers.count; i++) {
        buf_printf(&scope, "%s%s", i ? ", " : "", reader_name(logs->readers.items[i]));
        rc = logs_walk(logs, logs->readers.items[i], visitor, err);
    }
    for (size_t i = 0; i < logs->unread.count; i++)
        buf_printf(&scope, "%s%s", i ? ", " : "; without the log of ", logs->unread.items[i]);
    audit_choice_describe(choice, &scope);
    report_render(page, summary, buf_text(&scope), logs->skipped_lines);
    summary_free(summary);
    logs_warn_of_skipped(logs);
    return rc < 0 ? rc : logs_check_tenants(logs, err);
}

static int write_report(const struct options *options, struct settings *settings)
{
    AUTO_LOGS logs = {0};
    struct err err;
    if (audit_choice_open(&settings->choice, options, false, &logs, &err) < 0)
        return output_error(&err);
    /* A slip such as `report -o audit.jsonl*` must not cost a log. */
    if (settings->output && readers_know_as_log(&logs.readers, settings->output))
        return options_refuse(&usage, "--output names an audit log: %s", settings->output);
    AUTO_BUF page = buf_with_max(64 * MIB);
    if (render(&page, &logs, &settings->choice, &err) < 0)
        return output_error(&err);
    return save(settings->output, buf_bytes(&page));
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
