#include "sandbox/broker/dns.h"

#include <string.h>

enum {
    HEADER_SIZE = 12,
    LABEL_MAX = 63,
    CLASS_INTERNET = 1,
    /* In the header's third byte, and its fourth. */
    IS_ANSWER = 0x80,
    OPCODE = 0x78,
    AUTHORITATIVE = 0x04,
    RECURSION_DESIRED = 0x01,
    RECURSION_AVAILABLE = 0x80,
    NO_SUCH_NAME = 3,
    TTL_S = 30,
};

static uint16_t read_16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static bool is_plain_label(const uint8_t *label, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (label[i] <= ' ' || label[i] > '~' || label[i] == '.')
            return false;
    return true;
}

/* Returns where the name ends, or 0. A question has nothing before it to point to. */
static size_t read_name(const uint8_t *data, size_t size, char name[DNS_NAME_SIZE])
{
    bool plain = true;
    size_t at = HEADER_SIZE, used = 0;
    for (; at < size && data[at]; at += 1 + data[at]) {
        size_t len = data[at];
        if (len > LABEL_MAX || at + 1 + len > size || used + len >= DNS_NAME_SIZE)
            return 0;
        plain = plain && is_plain_label(data + at + 1, len);
        memcpy(name + used, data + at + 1, len);
        used += len;
        name[used++] = '.';
    }
    name[plain && used ? used - 1 : 0] = '\0';
    return at < size ? at + 1 : 0;
}

bool dns_read_question(struct bytes query, struct dns_question *out)
{
    const uint8_t *data = (const uint8_t *)query.data;
    if (query.len < HEADER_SIZE || (data[2] & (IS_ANSWER | OPCODE)) || read_16(data + 4) != 1)
        return false;
    size_t at = read_name(data, query.len, out->name);
    if (!at || at + 4 > query.len)
        return false;
    out->type = read_16(data + at);
    out->end = at + 4;
    return read_16(data + at + 2) == CLASS_INTERNET;
}

size_t dns_write_answer(uint8_t message[DNS_MESSAGE_MAX], const struct dns_question *question,
                        bool exists, struct bytes address)
{
    message[2] = IS_ANSWER | AUTHORITATIVE | (message[2] & RECURSION_DESIRED);
    message[3] = RECURSION_AVAILABLE | (exists ? 0 : NO_SUCH_NAME);
    memset(message + 6, 0, HEADER_SIZE - 6);
    if (!address.len)
        return question->end;
    message[7] = 1;
    /* Its name points to the question's. */
    const uint8_t record[] = {0xc0, HEADER_SIZE,    0, (uint8_t)question->type,
                              0,    CLASS_INTERNET, 0, 0,
                              0,    TTL_S,          0, (uint8_t)address.len};
    memcpy(message + question->end, record, sizeof record);
    memcpy(message + question->end + sizeof record, address.data, address.len);
    return question->end + sizeof record + address.len;
}
