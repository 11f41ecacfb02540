/* Gathers lines for standard output, in which a record's text can't break a line or a column. */
#pragma once

#include "audit/entry.h"

struct printer;

/* With `live`, each line is written as it ends. */
struct printer *printer_new(bool live);
/* Writes the rest. Returns the exit status of the first write that failed, or 0. */
int printer_close(struct printer *printer);
bool printer_has_failed(const struct printer *printer);

/* Text that is known to be printable. */
void printer_add(struct printer *printer, struct bytes text);
/* A record's value, or "-" if it has none. */
void printer_add_value(struct printer *printer, struct bytes value);
/* A run's error; for an action, its kind, paths, reason and error. */
void printer_add_remark(struct printer *printer, const struct entry *entry);
/* JSON from a record, as printable ASCII; null if it is empty. */
void printer_add_json(struct printer *printer, struct bytes json);
void printer_end_line(struct printer *printer);
