#include "guest/native/screen.h"

/* Less than any size at which validate.py refuses a source. */
#define SOURCE_MAX (16 * KIB)
#define SLOTS 512

/* The hashes of the watched words. Another word with such a hash is only looked at more closely. */
struct watched {
    uint32_t slots[SLOTS];
    size_t count;
};

static bool is_in_word(char letter)
{
    return letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
}

/* Takes the next word off `text`, and returns its hash with `prefix` before it; 0 at the end. */
static uint32_t take_word(struct bytes *text, char prefix)
{
    size_t at = 0;
    while (at < text->len && !is_in_word(text->data[at]))
        at++;
    if (at == text->len)
        return 0;
    uint32_t hash = (uint32_t)prefix;
    for (; at < text->len && is_in_word(text->data[at]); at++)
        hash = hash * 131 + (uint32_t)text->data[at];
    *text = (struct bytes){text->data + at, text->len - at};
    return hash ? hash : 1;
}

/* Where the hash is, or the empty slot where it would be. */
static uint32_t *slot_of(struct watched *watched, uint32_t hash)
{
    size_t at = hash % SLOTS;
    while (watched->slots[at] && watched->slots[at] != hash)
        at = (at + 1) % SLOTS;
    return &watched->slots[at];
}

/* False if there are too many. */
static bool watch(struct watched *watched, struct bytes list, char prefix)
{
    for (uint32_t hash; (hash = take_word(&list, prefix));) {
        if (++watched->count > SLOTS * 3 / 4)
            return false;
        *slot_of(watched, hash) = hash;
    }
    return true;
}

/* In any other source, the interpreter may read words that its bytes don't spell. */
static bool is_literal(struct bytes source)
{
    size_t lines = 0, head = 0;
    for (size_t i = 0; i < source.len; i++) {
        char letter = source.data[i];
        if ((unsigned char)letter > 0x7f || letter == '\r' || !letter)
            return false;
        head += lines < 2;
        lines += letter == '\n';
    }
    return !bytes_contain((struct bytes){source.data, head}, "coding");
}

bool screen_passes(const struct frame *request, struct bytes always_watched)
{
    struct bytes source = frame_get(request, "code"), imports = frame_get(request, "deny_imports");
    struct watched watched = {0};
    /* A denied module's part in C has its name after an underscore. */
    if (source.len > SOURCE_MAX || !is_literal(source) || !watch(&watched, always_watched, 0) ||
        !watch(&watched, imports, 0) || !watch(&watched, imports, '_') ||
        !watch(&watched, frame_get(request, "deny_calls"), 0))
        return false;
    for (uint32_t hash; (hash = take_word(&source, 0));)
        if (*slot_of(&watched, hash))
            return false;
    return true;
}
