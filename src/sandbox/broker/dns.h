/* Reads a run's DNS query, and writes its answer (RFC 1035 4.1). It does no input or output. */
#pragma once

#include "base/buf.h"

#define DNS_NAME_SIZE 254
/* Of a query or an answer: what follows its question is ignored. */
#define DNS_MESSAGE_MAX 512

enum { DNS_TYPE_A = 1, DNS_TYPE_AAAA = 28 };

struct dns_question {
    char name[DNS_NAME_SIZE]; /* printable, with no final dot; empty if it can't be a host's */
    uint16_t type;
    size_t end; /* of the question, in its message */
};

/* False for anything but a query with one question about the internet. */
bool dns_read_question(struct bytes query, struct dns_question *out);
/* Turns the query in `message` into its answer, and returns the new length. `address` is 4 or 16
 * bytes, or empty where the name `exists` but has no record of that type. */
size_t dns_write_answer(uint8_t message[DNS_MESSAGE_MAX], const struct dns_question *question,
                        bool exists, struct bytes address);
