#include "cli/audit/printer.h"

#include "audit/record.h"
#include "base/text.h"
#include "cli/output.h"

#include <string.h>

#define BATCH (64 * KIB)

struct printer {
    struct buf text;
    struct buf scratch;
    bool live;
    int status;
};

struct printer *printer_new(bool live)
{
    struct printer *printer = mem_alloc(sizeof *printer);
    *printer = (struct printer){buf_with_max(64 * MIB), buf_with_max(MIB), live};
    return printer;
}

static void flush(struct printer *printer)
{
    if (!printer->status && printer->text.len)
        printer->status = output_bytes(buf_bytes(&printer->text));
    buf_truncate(&printer->text, 0);
}

int printer_close(struct printer *printer)
{
    flush(printer);
    int status = printer->status;
    buf_free(&printer->text);
    buf_free(&printer->scratch);
    free(printer);
    return status;
}

bool printer_has_failed(const struct printer *printer)
{
    return printer->status;
}

void printer_add(struct printer *printer, struct bytes text)
{
    buf_add(&printer->text, text.data, text.len);
}

/* The length of the start of `text` that is printable ASCII, or that is not. */
static size_t span(struct bytes text, bool printable)
{
    size_t len = 0;
    while (len < text.len && (text.data[len] >= ' ' && text.data[len] <= '~') == printable &&
           text.data[len] != '\t')
        len++;
    return len;
}

void printer_add_value(struct printer *printer, struct bytes value)
{
    bool is_text = value.len && value.data[0] == '"';
    struct bytes text = is_text ? entry_text(value, &printer->scratch) : value;
    if (!text.len || bytes_equal(value, "null"))
        buf_add_text(&printer->text, "-");
    else if (span(text, true) == text.len)
        buf_add(&printer->text, text.data, text.len);
    else
        text_add_escaped(&printer->text, text.data, text.len);
}

static void add_part(struct printer *printer, const char *lead, struct bytes value)
{
    if (!entry_text(value, &printer->scratch).len)
        return;
    buf_add_text(&printer->text, lead);
    printer_add_value(printer, value);
}

void printer_add_remark(struct printer *printer, const struct entry *entry)
{
    if (entry_is_run(entry)) {
        printer_add_value(printer, entry->error);
        return;
    }
    add_part(printer, "", entry->language);
    const char *lead = " ";
    for (struct bytes list = entry->touched, path; entry_next_item(&list, &path); lead = ", ")
        add_part(printer, lead, path);
    add_part(printer, ": ", entry->reason);
    add_part(printer, ": ", entry->error);
}

static void add_as_escapes(struct printer *printer, struct bytes text)
{
    json_auto_t *string = codec_json_text(text);
    AUTO_BUF quoted = buf_with_max(6 * text.len + 2);
    record_add_json(&quoted, string);
    buf_add(&printer->text, quoted.data + 1, quoted.len - 2);
}

/* We write only printable ASCII, but a log may have been through other tools. Since entry_scan()
 * has passed it, a tab is between values, and all else that is unprintable is within a string. */
void printer_add_json(struct printer *printer, struct bytes json)
{
    if (!json.len)
        buf_add_text(&printer->text, "null");
    for (size_t len; json.len; json = (struct bytes){json.data + len, json.len - len}) {
        if ((len = span(json, true)))
            buf_add(&printer->text, json.data, len);
        else if ((len = span(json, false)))
            add_as_escapes(printer, (struct bytes){json.data, len});
        else
            len = 1;
    }
}

void printer_end_line(struct printer *printer)
{
    buf_add_text(&printer->text, "\n");
    if (printer->live || printer->text.len >= BATCH)
        flush(printer);
}
