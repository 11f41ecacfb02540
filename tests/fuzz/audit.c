/* The input as an audit log, through every reader. Jansson is the judge of the scanner. */
#include "audit/alerts.h"
#include "audit/report.h"
#include "audit/verify.h"
#include "base/codec.h"
#include "base/fd.h"

#include <stdio.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_against_jansson(struct bytes line, enum entry_kind kind)
{
    json_error_t error;
    json_t *parsed = json_loadb(line.data, line.len, JSON_ALLOW_NUL, &error);
    /* We pass over bad UTF-8, lone surrogates and huge numbers; nothing else. */
    bool excused = !parsed && (json_error_code(&error) != json_error_invalid_syntax ||
                               strstr(error.text, "Unicode"));
    if ((kind == ENTRY_RECORD && !parsed && !excused) || (kind == ENTRY_TORN && parsed))
        abort();
    json_decref(parsed);
}

static void check_alert(void *context, const struct alert *alert)
{
    (void)context;
    if (strpbrk(alert->message, "\"\\\n"))
        abort();
}

static void summarise(struct reader *reader)
{
    static const struct thresholds limits = {1, 1, 2, 1000, 6000, 60000, 2, 1};
    struct alerts *alerts = alerts_new(&limits, check_alert, NULL);
    struct summary *summary = summary_new();
    struct bytes line;
    while (reader_next(reader, &line, NULL) > 0) {
        struct entry entry;
        if (entry_scan(line, &entry) == ENTRY_RECORD) {
            alerts_feed(alerts, &entry);
            summary_feed(summary, &entry);
        }
    }
    alerts_compare(alerts);
    AUTO_BUF page = buf_with_max(64 * MIB);
    report_render(&page, summary, "", 0);
    if (page.overflowed || strlen(page.data) != page.len || strstr(page.data, "<script"))
        abort();
    summary_free(summary);
    alerts_free(alerts);
}

static void verify(struct reader *reader)
{
    json_t *report = NULL;
    verify_log(reader, &(struct verify_options){0}, &report, NULL);
    json_decref(report);
}

static void read_as_file(const uint8_t *data, size_t size)
{
    /* A leading line end keeps it from looking compressed, which would start a program. */
    AUTO_BUF text = buf_with_max(size + 1);
    buf_add_text(&text, "\n");
    buf_add(&text, data, size);
    AUTO_FD fd = codec_init() < 0 ? -1 : fd_from_bytes("log", buf_bytes(&text));
    AUTO_STRLIST paths = {0};
    strlist_push(&paths, mem_printf("/proc/self/fd/%d", fd));
    void (*const uses[])(struct reader *) = {verify, summarise};
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        AUTO_READERS readers = {0};
        if (readers_open(&readers, &paths, false, NULL) < 0)
            abort();
        uses[i](readers.items[0]);
    }
}

static void scan_line(const uint8_t *data, size_t size)
{
    AUTO_FREE char *exact = mem_resize(NULL, size, 1); /* so that an over-read shows */
    struct bytes line = {memcpy(exact, data, size), size};
    struct entry entry;
    struct chain_link link;
    if (chain_parse(line, &link))
        chain_holds(line, &link, NULL);
    enum entry_kind kind = entry_scan(line, &entry);
    check_against_jansson(line, kind);
    if (kind == ENTRY_RECORD)
        entry_number(entry.duration_ms);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (size_t start = 0, end = 0; start < size; start = ++end) {
        while (end < size && data[end] != '\n')
            end++;
        if (end > start)
            scan_line(data + start, end - start);
    }
    /* Setting up the tables takes a hundred times as long as a scan. */
    if (size % 16 == 0)
        read_as_file(data, size);
    return 0;
}
