#include "explain/faults.h"

#include "base/text.h"

#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#define HOST_FORMAT "%255[-._0-9A-Za-z]"

enum { LINES_MAX = 60, EXCEPTIONS_MAX = 16 };

/* As the C library, the shells and common tools word them; in any letter case, first match wins. */
static const struct {
    const char *phrase;
    int error;
} phrases[] = {
    {"(from versions: none)", FAULT_NO_INDEX},
    {"could not resolve host", FAULT_UNRESOLVED},
    {"unable to resolve host", FAULT_UNRESOLVED},
    {"temporary failure in name resolution", FAULT_UNRESOLVED},
    {"name or service not known", FAULT_UNRESOLVED},
    {"dial tcp: lookup ", FAULT_UNRESOLVED},
    {"getaddrinfo EAI_AGAIN", FAULT_UNRESOLVED},
    {"getaddrinfo ENOTFOUND", FAULT_UNRESOLVED},
    {"network is unreachable", ENETUNREACH},
    {"connect ENETUNREACH", ENETUNREACH},
    {"connection refused", ECONNREFUSED},
    {"connect ECONNREFUSED", ECONNREFUSED},
    {"failed to connect to", FAULT_UNCONNECTED},
    {"fork: retry: resource", FAULT_NO_TASK},
    {"fork: resource temporarily", FAULT_NO_TASK},
    {"cannot fork", FAULT_NO_TASK},
    {"can't start new thread", FAULT_NO_TASK},
    {"failed to map segment", FAULT_UNMAPPED},
    {"no such file", ENOENT},
    {"directory nonexistent", ENOENT},
    {"permission denied", EACCES},
    {"read-only file system", EROFS},
    {"operation not permitted", EPERM},
    {"must be superuser", EPERM},
    {"function not implemented", ENOSYS},
    {"device or resource busy", EBUSY},
    {"too many open files", EMFILE},
    {"file too large", EFBIG},
    {"file size limit exceeded", EFBIG},
    {"no space left on device", ENOSPC},
    {"disk quota exceeded", ENOSPC},
    {"cannot allocate", ENOMEM},
    {"memory exhausted", ENOMEM},
    {"MemoryError", ENOMEM},
    {"command not found", FAULT_BUG},
    {": not found", FAULT_BUG},
    {"syntax error", FAULT_BUG},
    {"unbound variable", FAULT_BUG},
};

/* No library reports a refusal as one of these. */
static const char *const mistakes[] = {
    "AssertionError", "AttributeError", "IndentationError",  "IndexError",
    "KeyError",       "NameError",      "RecursionError",    "ReferenceError",
    "SyntaxError",    "TypeError",      "UnboundLocalError", "ZeroDivisionError",
};

static const char *const writing_code[] = {
    "'w",     "\"w",       "'a'",       "\"a\"",   "'ab",      "\"ab",      "'a+",      "\"a+",
    "'x'",    "\"x\"",     "'r+",       "\"r+",    "O_WRONLY", "O_RDWR",    "O_CREAT",  "write_",
    "mkdir(", "makedirs(", "unlink(",   "remove(", "rmdir(",   "rename(",   "replace(", "chmod(",
    "chown(", "utime(",    "truncate(", "link(",   "touch(",   "setxattr(", NULL,
};

static const char *const writing_tools[] = {
    "cannot create",
    "cannot touch",
    "cannot remove",
    "cannot move",
    "failed to create",
    "changing ",
    "setting times",
    "for writing",
    "could not write",
    "could not lock",
    "tee: ",
    "sed: couldn't open temp",
    NULL,
};

const char *faults_mention(struct bytes text, const char *const *parts)
{
    for (; text.len && *parts; parts++)
        if (bytes_contain(text, *parts))
            return *parts;
    return NULL;
}

static bool mentions(const char *text, const char *const *parts)
{
    return faults_mention(bytes_of(text), parts) != NULL;
}

static void keep(char into[FAULT_TEXT_SIZE], const char *data, size_t len)
{
    len = len < FAULT_TEXT_SIZE ? len : FAULT_TEXT_SIZE - 1;
    if (len)
        memcpy(into, data, len);
    into[len] = '\0';
}

static bool is_mistake(const char *text)
{
    size_t len = strcspn(text, ":");
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        if (bytes_equal((struct bytes){text, len}, mistakes[i]))
            return true;
    return false;
}

/* Sets `*at` to where the phrase starts. */
static int find_phrase(const char *line, const char **at)
{
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if ((*at = strcasestr(line, phrases[i].phrase)))
            return phrases[i].error;
    return 0;
}

/* The first two quoted names. An apostrophe inside a word opens nothing. */
static void keep_quoted(const char *line, struct fault *fault)
{
    static const char *const quotes[][2] = {{"'", "'"}, {"\"", "\""}, {"\u2018", "\u2019"}};
    for (const char *at = line; (at = strchr(at, ' ')) && !fault->path2[0];) {
        at++;
        for (size_t i = 0; i < COUNT_OF(quotes); i++) {
            const char *start = text_starts(at, quotes[i][0]) ? at + strlen(quotes[i][0]) : NULL;
            const char *end = start ? strstr(start, quotes[i][1]) : NULL;
            if (end) {
                keep(fault->path[0] ? fault->path2 : fault->path, start, (size_t)(end - start));
                at = end;
            }
        }
    }
}

/* "tool: PATH: phrase" and "tool: some words PATH: phrase". */
static void keep_field(const char *line, const char *phrase, struct fault *fault)
{
    const char *remark =
        faults_mention(bytes_of(line), ANY_OF(": bad interpreter", ": Cannot open"));
    const char *end = remark ? strstr(line, remark) : phrase - line >= 2 ? phrase - 2 : line;
    if (!text_starts(end, ": "))
        return;
    const char *start = end;
    while (start > line && !text_starts(start - 1, " /") &&
           !(start - line >= 2 && text_starts(start - 2, ": ")))
        start--;
    const char *git_file = strstr(start, " config file ");
    if (git_file && git_file < end)
        start = git_file + strlen(" config file ");
    keep(fault->path, start, start < end ? (size_t)(end - start) : 0);
}

static void keep_address(const char *line, struct fault *fault)
{
    static const char *const formats[][2] = {
        {"resolve host: ", "resolve host: " HOST_FORMAT},
        {"resolve hostname ", "resolve hostname " HOST_FORMAT},
        {"dial tcp: lookup ", "dial tcp: lookup " HOST_FORMAT},
        {"onnect to host ", "onnect to host %255s port %5[0-9]"},
        {"onnect to ", "onnect to %255s port %5[0-9]"},
        {"/dev/tcp/", "/dev/tcp/%255[^/]/%5[0-9]"},
        {"/dev/udp/", "/dev/udp/%255[^/]/%5[0-9]"},
        {"(host='", "(host='%255[^']', port=%5[0-9]"},
        {"getaddrinfo E", "getaddrinfo %*s %255s"},
        {"connect E", "connect %*s %255s"},
    };
    char host[256] = "", port[6] = "";
    for (size_t i = 0; i < COUNT_OF(formats) && !host[0]; i++) {
        const char *at = strstr(line, formats[i][0]);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        if (at)
            sscanf(at, formats[i][1], host, port);
#pragma GCC diagnostic pop
    }
    snprintf(fault->address, sizeof fault->address, "%s%s%s", host, port[0] ? ":" : "", port);
}

/* bash says "script: line 3: /usr/bin/id: ...", dash "script: 3: id: ...". Both use the same words
 * for a redirection, except that dash adds a verb. */
static bool names_a_program(const char *line, const char *path)
{
    const char *at = path[0] ? strstr(line, ": ") : NULL;
    if (mentions(line, ANY_OF("bad interpreter", "failed to run command", "cannot execute")) ||
        text_starts(line, "env: ") || text_starts(line, "xargs: "))
        return true;
    if (at && text_starts(at, ": line "))
        return strstr(path, "bin/") || text_starts(path, "./");
    return at && isdigit((unsigned char)at[2]) && !strstr(line, "cannot ");
}

static struct bytes line_of(struct bytes text, unsigned long number)
{
    while (text.len) {
        const char *end = memchr(text.data, '\n', text.len);
        size_t len = end ? (size_t)(end - text.data) : text.len;
        if (number-- == 1)
            return (struct bytes){text.data, len};
        len += end != NULL;
        text = (struct bytes){text.data + len, text.len - len};
    }
    return text;
}

/* bash does not say which way a redirection went, but it says on which line. */
static bool is_redirected_to(const struct fault *fault, struct bytes script)
{
    const char *at = strstr(fault->context, ": line ");
    char *rest = NULL;
    unsigned long number = at ? strtoul(at + strlen(": line "), &rest, 10) : 0;
    if (!number || !text_starts(rest, ": ") || !text_starts(rest + 2, fault->path))
        return false;
    char line[FAULT_TEXT_SIZE];
    struct bytes source = line_of(script, number);
    keep(line, source.data, source.len);
    const char *name = strstr(line, fault->path);
    if (!name)
        return mentions(line, ANY_OF("> $", ">$", "> \"$", ">\"$"));
    while (name > line && strchr(" '\"", name[-1]))
        name--;
    return name > line && name[-1] == '>';
}

static enum intent intent_of_line(const struct fault *fault, struct bytes script)
{
    const char *line = fault->context;
    if (fault->address[0] || mentions(line, ANY_OF(": socket: ", ": connect: ", "<urlopen error")))
        return INTENT_CONNECT;
    if (mentions(line, writing_tools) || is_redirected_to(fault, script))
        return INTENT_WRITE;
    if (names_a_program(line, fault->path))
        return INTENT_EXECUTE;
    return text_starts(line, "cat: ") || mentions(line, ANY_OF("cannot open", "cannot access"))
               ? INTENT_READ
               : INTENT_UNKNOWN;
}

static void read_line(struct bytes text, struct bytes script, struct fault *fault)
{
    const char *line = fault->context, *phrase = NULL;
    keep(fault->context, text.data, text.len);
    /* A traceback quotes the program so. Cargo indents too, and gives curl's code in brackets. */
    if (line[0] == ' ' && !(text_starts(line, "  [") && isdigit((unsigned char)line[3])))
        return;
    fault->error = find_phrase(line, &phrase);
    if (!fault->error) {
        fault->error = is_mistake(line) ? FAULT_BUG : 0;
        return;
    }
    keep_quoted(line, fault);
    if (!fault->path[0])
        keep_field(line, phrase, fault);
    keep_address(line, fault);
    if (fault->error == FAULT_UNRESOLVED && !fault->address[0] && !strchr(fault->path, ' '))
        keep(fault->address, fault->path, strlen(fault->path));
    fault->intent = intent_of_line(fault, script);
}

static bool visit_lines(const struct evidence *evidence,
                        bool (*judge)(void *, const struct fault *), void *context)
{
    struct bytes text = evidence->errors;
    for (size_t count = 0; text.len && count < LINES_MAX; count++) {
        const char *newline = memrchr(text.data, '\n', text.len);
        size_t start = newline ? (size_t)(newline - text.data) + 1 : 0;
        struct bytes line = {text.data + start, text.len - start};
        const char *cause = memmem(line.data, line.len, "cause", strlen("cause"));
        if (cause && bytes_contain(line, ": Error: ")) /* Node indents these */
            line = (struct bytes){cause, line.len - (size_t)(cause - line.data)};
        struct fault fault = {0};
        read_line(line, evidence->code, &fault);
        if (fault.error == FAULT_BUG || (fault.error && !judge(context, &fault)))
            return fault.error == FAULT_BUG;
        text.len = start ? start - 1 : 0;
    }
    return false;
}

static void keep_key(char into[FAULT_TEXT_SIZE], const struct frame *record, const char *key)
{
    struct bytes value = frame_get(record, key);
    keep(into, value.data, value.len);
}

static enum intent intent_of_code(const struct fault *fault, const char *where)
{
    const char *line = fault->context;
    if (mentions(where, ANY_OF("_execute_child", "_posix_spawn", "_execvpe", "os.exec")) ||
        mentions(line, ANY_OF("execv", "execl", "posix_spawn")))
        return INTENT_EXECUTE;
    if (!fault->path[0] &&
        (fault->address[0] || mentions(where, ANY_OF("socket.", "socketserver.")) ||
         mentions(line, ANY_OF(".connect(", ".bind(", ".sendto(", ".listen("))))
        return INTENT_CONNECT;
    if (mentions(line, writing_code))
        return INTENT_WRITE;
    return strstr(line, "open(") && !strchr(line, ',') ? INTENT_READ : INTENT_UNKNOWN;
}

static int error_of_exception(const struct frame *record, const char *type, const char *where,
                              const char *line)
{
    char text[FAULT_TEXT_SIZE];
    const char *phrase;
    int64_t number = frame_get_number(record, "errno", 0);
    keep_key(text, record, "text");
    if (is_mistake(type))
        return FAULT_BUG;
    /* What the program raises by name is its own word, and proves nothing. */
    if (text_starts(where, "__main__.") &&
        mentions(line,
                 ANY_OF("raise MemoryError", "raise PermissionError", "raise FileNotFoundError")))
        return 0;
    if (text_ends(type, "MemoryError"))
        return ENOMEM;
    if (!strcmp(type, "socket.gaierror"))
        return number == EAI_AGAIN || number == EAI_NONAME || number == EAI_SYSTEM
                   ? FAULT_UNRESOLVED
                   : 0;
    if (number == EAGAIN)
        return mentions(line, ANY_OF("fork", "spawn")) || strstr(where, "_execute_child")
                   ? FAULT_NO_TASK
                   : 0;
    if (number > 0 && number < FAULT_UNRESOLVED)
        return number == EDQUOT ? ENOSPC : (int)number;
    int error = find_phrase(text, &phrase);
    return error == FAULT_NO_TASK || error == FAULT_UNMAPPED ? error : 0;
}

/* Is the bracket at `at` that of a call that takes a host first, or of an address in one? */
static bool opens_an_address(const char *line, const char *at)
{
    static const char *const calls[] = {
        "gethostbyname", "gethostbyname_ex",
        "gethostbyaddr", "getaddrinfo",
        "onnection",     "onnection(",
        "connect",       "connect(",
        "connect_ex(",   "bind(",
        "erver(",        "SMTP",
        "SMTP_SSL",      "FTP",
    };
    AUTO_FREE char *before = mem_copy(line, (size_t)(at - line));
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (text_ends(before, calls[i]))
            return true;
    return strstr(before, ".sendto(") != NULL;
}

/* `connect(("10.0.0.1", 80))` has its address in no variable. */
static void keep_literal_address(struct fault *fault)
{
    char host[256], port[6];
    const char *call = strstr(fault->context, ".connect(");
    if (call && !fault->address[0] && sscanf(call, ".connect(%*1['\"]%255[^'\"]", host) == 1 &&
        host[0] == '/')
        keep(fault->address, host, strlen(host));
    for (const char *at = fault->context; (at = strchr(at, '(')) && !fault->address[0]; at++) {
        if (!opens_an_address(fault->context, at))
            continue;
        int count = sscanf(at, "(%*1['\"]%255[-.:0-9A-Za-z]%*1['\"] , %5[0-9]", host, port);
        if (count == 2 || (count == 1 && fault->error == FAULT_UNRESOLVED))
            snprintf(fault->address, sizeof fault->address, "%s%s%s", host, count == 2 ? ":" : "",
                     count == 2 ? port : "");
    }
}

/* pandas and numpy look before they open, and say what they found in words of their own. */
static void read_library_error(const struct frame *record, const char *where, struct fault *fault)
{
    char text[FAULT_TEXT_SIZE];
    keep_key(text, record, "text");
    if (text_ends(where, ".check_parent_directory")) {
        keep_quoted(text, fault);
        fault->intent = INTENT_WRITE;
        fault->error = ENOENT;
    } else if (text_starts(where, "numpy.") && text_ends(text, " not found.")) {
        keep(fault->path, text, strlen(text) - strlen(" not found."));
        fault->error = ENOENT;
    }
}

static void read_exception(const struct frame *record, struct fault *fault)
{
    char type[FAULT_TEXT_SIZE], where[FAULT_TEXT_SIZE];
    keep(type, record->type.data, record->type.len);
    keep_key(where, record, "where");
    keep_key(fault->context, record, "line");
    keep_key(fault->path, record, "filename");
    keep_key(fault->path2, record, "filename2");
    keep_key(fault->address, record, "address");
    fault->error = error_of_exception(record, type, where, fault->context);
    fault->intent = intent_of_code(fault, where);
    if (fault->intent == INTENT_UNKNOWN &&
        faults_mention(frame_get(record, "mode"), ANY_OF("w", "a", "x", "+")))
        fault->intent = INTENT_WRITE;
    if (fault->intent == INTENT_CONNECT || fault->error == FAULT_UNRESOLVED)
        keep_literal_address(fault);
    if (!fault->error)
        read_library_error(record, where, fault);
    if (fault->error == FAULT_UNMAPPED)
        keep_key(fault->context, record, "text");
}

/* Takes the pairs from one `type` up to the next. */
static bool next_exception(struct bytes *pairs, struct frame *record)
{
    struct bytes key;
    do {
        if (!frame_next(pairs, &key, &record->type))
            return false;
    } while (!bytes_equal(key, "type"));
    record->pairs = *pairs;
    for (struct bytes rest = *pairs, value;
         frame_next(&rest, &key, &value) && !bytes_equal(key, "type");)
        *pairs = rest;
    record->pairs.len -= pairs->len;
    return true;
}

bool faults_visit(const struct evidence *evidence,
                  bool (*judge)(void *context, const struct fault *fault), void *context)
{
    struct bytes pairs = evidence->failure ? evidence->failure->pairs : (struct bytes){0};
    struct frame record;
    if (!evidence->failed)
        return false;
    for (size_t count = 0; count < EXCEPTIONS_MAX && next_exception(&pairs, &record); count++) {
        struct fault fault = {0};
        read_exception(&record, &fault);
        if (fault.error == FAULT_BUG || (fault.error && !judge(context, &fault)))
            return fault.error == FAULT_BUG;
        /* A child failed, and its own account stands before our traceback. */
        if (bytes_equal(record.type, "subprocess.CalledProcessError"))
            return visit_lines(evidence, judge, context);
    }
    return !evidence->failure && visit_lines(evidence, judge, context);
}
