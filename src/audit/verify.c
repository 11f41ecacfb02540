#include "audit/verify.h"

#include "audit/entry.h"
#include "base/codec.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

struct place {
    const char *file;
    uint64_t line;
};

struct check {
    struct reader *reader;
    const struct verify_options *options;
    struct chain_head written; /* says the journal */
    struct chain_head head;
    uint64_t first_seq;
    uint64_t records;
    uint64_t torn_lines;
    uint64_t skipped_lines;
    bool anchor_found;
    struct place rival; /* of the first record with the given head's number and another hash */
    bool torn_since_head;
    bool in_file; /* the chain was written to a file, not to a stream */
    struct place head_place;
    json_t *problem;
};

static PRINTF_LIKE(5, 6) void blame(struct check *check, const char *kind, uint64_t seq,
                                    struct place place, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    check->problem = json_pack("{ss sI so sI so}", "kind", kind, "seq", (json_int_t)seq, "file",
                               codec_json_string(place.file), "line", (json_int_t)place.line,
                               "message", json_vsprintf(format, args));
    va_end(args);
}

static struct place here(const struct check *check)
{
    return (struct place){reader_file(check->reader), reader_line(check->reader)};
}

/* The number that the next record should have, or 0 if any will do. */
static uint64_t expected_seq(const struct check *check)
{
    return check->records ? check->head.seq + 1 : check->options->from_seq;
}

static bool hash_holds(const struct check *check, struct bytes line, const struct chain_link *link)
{
    if (!check->options->key_count)
        return chain_holds(line, link, NULL);
    for (size_t i = 0; i < check->options->key_count; i++)
        if (chain_holds(line, link, &check->options->keys[i]))
            return true;
    return false;
}

static void check_hash(struct check *check, struct bytes line, const struct chain_link *link)
{
    uint64_t seq = expected_seq(check) ? expected_seq(check) : link->head.seq;
    if (check->options->key_count && !link->keyed)
        blame(check, "edited", seq, here(check),
              "record %" PRIu64 " has no HMAC: it was rewritten, or is older than the key", seq);
    else if (!hash_holds(check, line, link))
        blame(check, "edited", seq, here(check), "record %" PRIu64 " was edited%s", seq,
              link->keyed ? ", or was written with another key" : "");
}

/* Reads on, to tell a record that has moved from one that is gone. */
static void blame_gap(struct check *check, uint64_t first, uint64_t last)
{
    struct place gap = here(check);
    struct bytes line;
    struct chain_link link;
    while (reader_next(check->reader, &line, NULL) > 0) {
        if (chain_parse(line, &link) && link.head.seq == first) {
            blame(check, "reordered", first, gap,
                  "record %" PRIu64 " was reordered: it belongs here", first);
            return;
        }
    }
    if (first == last)
        blame(check, "removed", first, gap, "record %" PRIu64 " was removed from before this line",
              first);
    else
        blame(check, "removed", first, gap,
              "records %" PRIu64 " to %" PRIu64 " were removed from before this line", first, last);
}

static void check_order(struct check *check, const struct chain_link *link)
{
    uint64_t seq = link->head.seq, expected = expected_seq(check);
    /* On standard output, each process starts a chain of its own. */
    if (seq == 1 && !link->file_start && !check->in_file && check->options->from_seq <= 1)
        return;
    if (!expected && !link->file_start)
        blame_gap(check, seq - 1, seq - 1);
    else if (expected && seq > expected)
        blame_gap(check, expected, seq - 1);
    else if (seq < expected)
        blame(check, "reordered", seq, here(check),
              "record %" PRIu64 " is repeated or out of order: it follows record %" PRIu64, seq,
              check->head.seq);
    else if (check->records && strcmp(link->prev, check->head.hash) != 0)
        blame(check, "edited", check->head.seq, check->head_place,
              "record %" PRIu64 " was edited: it is not the one that the next record followed",
              check->head.seq);
}

static void blame_hash(struct check *check, uint64_t seq, struct place place, const char *source)
{
    if (!check->problem)
        blame(check, "edited", seq, place,
              "record %" PRIu64 " or an earlier one was edited: %s has another hash for it", seq,
              source);
}

/* In a stream, a record of that number may be another chain's, so the verdict waits for the end. */
static void check_anchor(struct check *check)
{
    const struct chain_head *anchor = &check->options->anchor;
    if (anchor->seq != check->head.seq)
        return;
    if (strcmp(anchor->hash, check->head.hash) == 0)
        check->anchor_found = true;
    else if (check->in_file)
        blame_hash(check, anchor->seq, here(check), "the given head");
    else if (!check->rival.file)
        check->rival = here(check);
}

static void check_journal(struct check *check)
{
    const struct chain_head *written = &check->written;
    if (written->seq == check->head.seq && strcmp(written->hash, check->head.hash) != 0)
        blame_hash(check, written->seq, here(check), "the journal");
}

static void accept_record(struct check *check, const struct chain_link *link)
{
    if (!check->records++)
        check->first_seq = link->head.seq;
    check->head = link->head;
    check->in_file |= link->file_start;
    check->torn_since_head = false;
    check->head_place = here(check);
    check_anchor(check);
    check_journal(check);
}

static void check_unlinked(struct check *check, struct bytes line)
{
    struct entry entry;
    if (entry_scan(line, &entry) == ENTRY_TORN) {
        check->torn_lines++;
        check->torn_since_head = true;
    } else if (check->records || !check->options->from_seq) {
        blame(check, "edited", check->head.seq + 1, here(check),
              "this line has no link: it was inserted, or is an edited record");
    } else {
        check->skipped_lines++;
    }
}

static int check_line(struct check *check, struct bytes line, struct err *err)
{
    struct chain_link link;
    if (!chain_parse(line, &link)) {
        check_unlinked(check, line);
        return 0;
    }
    if (!check->records && link.head.seq < check->options->from_seq) {
        check->skipped_lines++;
        return 0;
    }
    if (link.keyed && !check->options->key_count)
        return err_set(err, -ENOKEY, "%s:%" PRIu64 ": the record has an HMAC; give --key-file",
                       here(check).file, here(check).line);
    check_hash(check, line, &link);
    if (!check->problem)
        check_order(check, &link);
    if (!check->problem)
        accept_record(check, &link);
    return 0;
}

static void check_reaches(struct check *check, uint64_t seq, const char *source)
{
    if (!check->problem && seq > check->head.seq)
        blame(check, "removed", check->head.seq + 1, here(check),
              "the log stops at record %" PRIu64 ", but %s names record %" PRIu64
              ": its end was removed",
              check->head.seq, source, seq);
}

static void check_ends(struct check *check)
{
    const struct verify_options *options = check->options;
    uint64_t written = check->written.seq;
    /* A power cut can tear a record that the journal has confirmed. */
    check_reaches(check, written && check->torn_since_head ? written - 1 : written, "the journal");
    if (!check->anchor_found && check->rival.file)
        blame_hash(check, options->anchor.seq, check->rival, "the given head");
    if (!check->anchor_found)
        check_reaches(check, options->anchor.seq, "the given head");
    check_reaches(check, options->from_seq, "--from");
    if (!check->problem && !check->anchor_found && options->anchor.seq &&
        options->anchor.seq < check->first_seq)
        blame(check, "removed", options->anchor.seq, here(check),
              "the log starts at record %" PRIu64 ", after the given head", check->first_seq);
}

int verify_log(struct reader *reader, const struct verify_options *options, json_t **report,
               struct err *err)
{
    struct check check = {reader, options, reader_journal_head(reader)};
    struct bytes line;
    int rc = 0;
    while (rc == 0 && !check.problem && (rc = reader_next(reader, &line, err)) > 0)
        rc = check_line(&check, line, err);
    check_ends(&check);
    if (rc < 0) {
        json_decref(check.problem);
        return rc;
    }
    json_t *head =
        check.records ? json_sprintf("%" PRIu64 ":%s", check.head.seq, check.head.hash) : NULL;
    *report =
        json_pack("{so sb sI so? so? sI sI so?}", "log", codec_json_string(reader_name(reader)),
                  "ok", !check.problem, "records", (json_int_t)check.records, "first_seq",
                  check.records ? json_integer((json_int_t)check.first_seq) : NULL, "head", head,
                  "torn_lines", (json_int_t)check.torn_lines, "skipped_lines",
                  (json_int_t)check.skipped_lines, "problem", check.problem);
    return 0;
}
