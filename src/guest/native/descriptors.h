/* What a process's descriptors hold, noted while its threads are stopped. A fork shares them with a
 * process that moves on, and an image has none of them; descriptors_remake.h puts them back. */
#pragma once

#include "guest/native/raw.h"

#include <time.h>

enum descriptor_kind {
    DESCRIPTOR_STREAM,  /* the sandbox's standard input, output or error */
    DESCRIPTOR_NAMED,   /* a file, a folder or a plain device */
    DESCRIPTOR_UNNAMED, /* a file that has been deleted, or never had a name */
    DESCRIPTOR_PIPE,
    DESCRIPTOR_PAIR,   /* an end of a socketpair() whose other end is here too, or closed */
    DESCRIPTOR_SOCKET, /* with no peer; it may be bound, and may listen */
    DESCRIPTOR_CONNECTION,
    DESCRIPTOR_EVENT,
    DESCRIPTOR_TIMER,
    DESCRIPTOR_EPOLL,
    DESCRIPTOR_OTHER,
    DESCRIPTOR_KINDS,
};

struct descriptor {
    int fd;
    enum descriptor_kind kind;
    int flags; /* as F_GETFL gives them */
    bool closes_on_exec;
    bool has_ended;  /* nothing more will come through it */
    bool is_foreign; /* a pipe whose other end another process has */
    mode_t mode;
    dev_t device;
    ino_t inode;
    const struct descriptor *original; /* the earlier one that it is a duplicate of, or NULL */
    const struct descriptor *partner;  /* the other end, or NULL */
    /* A file's position, a stream's number, a pipe's capacity, or the count of an event or timer.
     */
    int64_t number;
    struct bytes name; /* a path, or a socket's address */
    /* What waits in a pipe or a socket; an unnamed file's contents; epoll's descriptor_watches. */
    struct bytes data;
    struct bytes locks; /* descriptor_locks */
    struct {
        int domain, type, listens, only_ipv6;
        uint32_t stamp; /* as in pair_stamp.h; 0 if it can't be read */
    } socket;
    int options; /* an event's flags, or a timer's clock */
    struct itimerspec timer;
};

struct descriptor_watch {
    int fd;
    uint32_t events;
    uint64_t data;
};

struct descriptor_lock {
    int command; /* for fcntl(), or 0 for flock() */
    bool is_exclusive;
    off_t start, len;
};

struct descriptors {
    struct descriptor *items;
    size_t count;
    bool has_company;        /* other processes may hold its pipes too */
    const char *folder;      /* the current one, or NULL */
    bool has_unknown_events; /* such as an epoll set, with no /proc to tell what is in it */
    bool is_for_image;
    struct buf table, store;
};

/* When a process has got its sandbox's streams as 0, 1 and 2, and has no children. */
void descriptors_note_streams(void);
/* In a fork that goes on in place of its parent, whose children are not its own. */
void descriptors_inherit_company(const struct descriptors *all);

/* All but those in `ours`, which ends with -1. Free it after a failure too. */
int descriptors_note(struct descriptors *all, const int *ours, bool for_image, struct err *err);
/* In the fork that writes an image: maps the unnamed files, so that the image has them. */
int descriptors_map_unnamed(struct descriptors *all, struct err *err);
void descriptors_free(struct descriptors *all);

/* Does a rollback leave it as it finds it? */
bool descriptors_is_left_alone(const struct descriptors *all, const struct descriptor *one);
/* Adds what the engine needs to know of a mark, or the warnings of an image. */
void descriptors_add_facts(const struct descriptors *all, struct buf *frame);
