/* The name server's reader of queries, and the answers that it writes. */
#include "sandbox/broker/dns.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_question question, again;
    if (size > DNS_MESSAGE_MAX ||
        !dns_read_question((struct bytes){(const char *)data, size}, &question))
        return 0;
    if (question.end > size || strpbrk(question.name, " \t\r\n\033"))
        abort();
    uint8_t message[DNS_MESSAGE_MAX];
    memcpy(message, data, size);
    size_t len = dns_write_answer(message, &question, true, bytes_of("sixteen letters!"));
    /* An answer is never taken for a query, or two servers could keep each other busy. */
    if (len > sizeof message || dns_read_question((struct bytes){(char *)message, len}, &again))
        abort();
    return 0;
}
