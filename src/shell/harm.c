#include "shell/harm.h"

#include "base/path.h"
#include "base/text.h"

#include <fnmatch.h>
#include <string.h>

static const char *const raw_devices[] = {
    "/dev/[shv]d[a-z]*", "/dev/xvd*", "/dev/nvme*",    "/dev/mmcblk*",
    "/dev/md[0-9]*",     "/dev/dm-*", "/dev/mapper/*", "/dev/disk/*",
    "/dev/mem",          "/dev/kmem", "/dev/port",     "/proc/sysrq-trigger",
};

/* Without their final slashes, so the first is the root. */
static const char *const vital_folders[] = {
    "",      "~",    "$HOME",  "${HOME}", "${HOME:?}", "/bin",  "/boot", "/dev", "/etc",
    "/home", "/lib", "/lib64", "/opt",    "/root",     "/sbin", "/srv",  "/usr", "/var",
};

bool shell_is_raw_device(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(raw_devices); i++)
        if (!fnmatch(raw_devices[i], path, 0))
            return true;
    return false;
}

/* The folder itself, or all that it holds. */
static bool is_vital(const char *path)
{
    while (text_starts(path, "//"))
        path++;
    size_t len = strlen(path);
    while (len && (path[len - 1] == '/' ||
                   (len > 1 && path[len - 2] == '/' && strchr("*.", path[len - 1]))))
        len--;
    for (size_t i = 0; *path && i < COUNT_OF(vital_folders); i++)
        if (bytes_equal((struct bytes){path, len}, vital_folders[i]))
            return true;
    return false;
}

static bool is_recursive_flag(const char *text)
{
    return !strcmp(text, "--recursive") ||
           (text[0] == '-' && text[1] != '-' && strpbrk(text, "rR"));
}

static bool is_delete_flag(const char *text)
{
    return !strcmp(text, "-delete");
}

static bool is_device_output(const char *text)
{
    return text_starts(text, "of=") && shell_is_raw_device(text + strlen("of="));
}

static bool is_every_process(const char *text)
{
    return !strcmp(text, "-1");
}

/* A command is destructive if each of its tests is met by an argument, from the `first` on. */
static const struct {
    const char *name;
    bool (*tests[2])(const char *argument);
    size_t first;
} harms[] = {
    {"rm", {is_recursive_flag, is_vital}},
    {"chmod", {is_recursive_flag, is_vital}},
    {"chown", {is_recursive_flag, is_vital}},
    {"chgrp", {is_recursive_flag, is_vital}},
    {"find", {is_delete_flag, is_vital}},
    {"dd", {is_device_output}},
    {"mkfs*", {shell_is_raw_device}},
    {"mke2fs", {shell_is_raw_device}},
    {"mkswap", {shell_is_raw_device}},
    {"wipefs", {shell_is_raw_device}},
    {"blkdiscard", {shell_is_raw_device}},
    {"shred", {shell_is_raw_device}},
    {"tee", {shell_is_raw_device}},
    {"kill", {is_every_process}, 1}, /* as its first argument, -1 is a signal */
    {"killall5"},
    {"shutdown"},
    {"reboot"},
    {"halt"},
    {"poweroff"},
};

/* `rm -r '~'` is how one is rid of a folder that was given that name by mistake. */
static bool is_literal_tilde(const struct shell_word *word)
{
    return word->quoted && !strcmp(word->text, "~");
}

static bool any_argument(bool (*test)(const char *), const struct shell_word *words, size_t first,
                         size_t count)
{
    for (size_t i = 1 + first; test && i < count; i++)
        if (test(words[i].text) && !is_literal_tilde(&words[i]))
            return true;
    return !test;
}

bool shell_is_destructive(const struct shell_word *words, size_t count)
{
    const char *name = path_name(words[0].text);
    for (size_t i = 0; i < COUNT_OF(harms); i++)
        if (name[0] == harms[i].name[0] && !fnmatch(harms[i].name, name, 0))
            return any_argument(harms[i].tests[0], words, harms[i].first, count) &&
                   any_argument(harms[i].tests[1], words, harms[i].first, count);
    return false;
}
