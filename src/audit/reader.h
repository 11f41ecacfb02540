/* Reads a log: the file being written and those that it was rotated to, oldest first. */
#pragma once

#include "audit/chain.h"
#include "base/strlist.h"

struct reader;

struct readers {
    struct reader **items;
    size_t count;
};

#define AUTO_READERS CLEANUP(readers_close) struct readers

/* One reader for each log that `paths` belong to. With `follow`, a log need not exist yet. */
int readers_open(struct readers *readers, const struct strlist *paths, bool follow,
                 struct err *err);
void readers_close(struct readers *readers);

const char *reader_name(const struct reader *reader);
/* 1 and a line, without its end; 0 at the end, which when following is only for now. */
int reader_next(struct reader *reader, struct bytes *line, struct err *err);
/* Where the last line was. Unless it follows, the name lasts as long as the reader. */
const char *reader_file(const struct reader *reader);
uint64_t reader_line(const struct reader *reader);
/* May the log still grow? */
bool reader_follows(const struct reader *reader);
/* The head as the journal had it before any file was opened; its seq is 0 if there is none. */
struct chain_head reader_journal_head(const struct reader *reader);

/* Is `path` a file of one of these logs, or of any other? */
bool readers_know_as_log(const struct readers *readers, const char *path);
