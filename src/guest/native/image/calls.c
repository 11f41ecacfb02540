/* What Python calls to write an image and to load one, and the image's own half of a restore. That
 * half is stored in the image with the rest of our code, so only format.h binds later releases. */
#include "guest/native/descriptors_remake.h"
#include "guest/native/image/file_ids.h"
#include "guest/native/image/load.h"
#include "guest/native/image/process_state.h"
#include "guest/native/image/shared_maps.h"
#include "guest/native/image/write.h"
#include "guest/native/native.h"
#include "guest/native/object.h"
#include "guest/native/standstill.h"

#include <ucontext.h>

#define ANSWER_ROOM MIB
#define EARLIER_PIDS 16

struct saving {
    struct standstill still;
    struct frame details;
    struct image_vdso vdso;
    struct process_state process;
    struct shared_maps shared;
    struct file_ids file_ids;
};

/* The loader can only jump to a function, which finds its way from these. */
static ucontext_t way_back;
static const struct image_handover *volatile handed_over;

/* What a restored process knows of its past. */
static uint64_t image_inode;
static pid_t earlier_pids[EARLIER_PIDS];
static size_t generation;

static void enter(const struct image_handover *handover)
{
    handed_over = handover;
    setcontext(&way_back);
}

/* Libraries tell by the pid that they are in a fork, and OpenSSL would else repeat its numbers. */
static bool is_taken(const struct threads *threads, long id)
{
    for (size_t i = 0; i < EARLIER_PIDS; i++)
        if (earlier_pids[i] == id)
            return true;
    return threads_keep_id(threads, (pid_t)id);
}

/* A new pid namespace gives out the same ids as the old one did. */
static int take_new_pid(const struct threads *threads, struct err *err)
{
    threads_skip_ids(threads);
    while (is_taken(threads, raw(SYS_getpid))) {
        for (long id = threads_use_id(); id > 0 && is_taken(threads, id + 1);)
            id = threads_use_id();
        int rc = threads_change_process();
        if (rc < 0)
            return err_set(err, rc, "limits.processes leaves no room for Python");
    }
    return 0;
}

/* The request is the start of the answer, so Python gets it too. */
static PyObject *come_back(struct saving *saving, struct image_handover handover)
{
    struct err err;
    struct frame request = {0};
    struct standstill *still = &saving->still;
    struct buf answer = raw_buf(handover.request_len + ANSWER_ROOM);
    buf_add(&answer, (const void *)handover.request_start, handover.request_len);
    frame_parse(buf_bytes(&answer), answer.len, &request);
    raw(SYS_munmap, handover.scratch_start, handover.scratch_len);
    image_inode = (uint64_t)frame_get_number(&request, "image_inode", 0);
    int link_place = still->link;
    still->link = (int)handover.link;
    threads_adopt_caller();
    /* Timers and locks would not survive the new pid. */
    if (take_new_pid(&still->threads, &err) < 0 ||
        process_state_restore(&saving->process, &err) < 0 ||
        descriptors_restore(&still->descriptors, &still->link, link_place, &request, &answer,
                            &err) < 0 ||
        shared_maps_restore(&saving->shared, &still->descriptors, &request, &err) < 0)
        standstill_give_up(still, &err);
    descriptors_retake_locks(&still->descriptors, &answer);
    file_ids_renew(&saving->file_ids, &request);
    return standstill_go_on(still, &answer);
}

static void announce_writer(struct saving *saving)
{
    struct standstill *still = &saving->still;
    struct bytes facts = frame_get(&saving->details, "facts");
    standstill_begin_frame(still, "writing");
    frame_add_number(&still->frame, "pid", raw(SYS_getpid));
    buf_add(&still->frame, facts.data, facts.len);
    descriptors_add_facts(&still->descriptors, &still->frame);
    standstill_send(still);
}

static _Noreturn __attribute__((noinline)) void write_and_end(struct saving *saving)
{
    struct err err;
    struct standstill *still = &saving->still;
    struct image_order order = {still->image, &saving->details, image_inode, &saving->vdso, enter};
    announce_writer(saving);
    file_ids_find(&saving->file_ids, &still->descriptors);
    if (descriptors_map_unnamed(&still->descriptors, &err) < 0 ||
        shared_maps_note(&saving->shared, &err) < 0 || image_write(&order, &err) < 0)
        standstill_give_up(still, &err);
    raw(SYS_close, still->image);
    standstill_begin_frame(still, "written");
    standstill_send(still);
    _exit(0);
}

/* Returns only in a restored image. */
static __attribute__((noinline)) PyObject *be_writer(struct saving *saving, pid_t interpreter)
{
    earlier_pids[generation++ % EARLIER_PIDS] = interpreter;
    handed_over = NULL;
    getcontext(&way_back);
    if (!handed_over)
        write_and_end(saving);
    return come_back(saving, *handed_over);
}

static int parse_frame(PyObject *bytes, struct frame *frame)
{
    struct bytes input = object_bytes(bytes);
    if (input.data && frame_parse(input, input.len, frame) <= 0)
        PyErr_Format(PyExc_ValueError, "not a frame");
    return !PyErr_Occurred();
}

PyObject *native_fork_image(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct err err;
    struct saving saving = {0};
    struct standstill *still = &saving.still;
    if (!PyArg_ParseTuple(arguments, "iiiO&", &still->link, &still->fork_link, &still->image,
                          parse_frame, &saving.details))
        return NULL;
    pid_t interpreter = getpid();
    /* Another kernel's vDSO would not go on from the middle of this one's. */
    image_find_vdso(&saving.vdso);
    still->avoid = saving.vdso.start;
    still->avoid_len = saving.vdso.len;
    if (standstill_begin(still, &err) < 0 || process_state_note(&saving.process, &err) < 0)
        return standstill_refuse(still, &err);
    return standstill_fork(still) ? be_writer(&saving, interpreter) : standstill_end(still);
}

PyObject *native_read_image_notes(PyObject *module, PyObject *fd)
{
    (void)module;
    struct err err;
    AUTO_IMAGE image = {0};
    if (image_read((int)PyLong_AsLong(fd), &image, &err) < 0)
        return PyErr_Format(PyExc_OSError, "%s", err.text);
    return PyBytes_FromStringAndSize(image.notes.data, (Py_ssize_t)image.notes.len);
}

PyObject *native_load_image(PyObject *module, PyObject *arguments)
{
    (void)module;
    int fd, link;
    struct err err;
    struct frame request;
    AUTO_IMAGE image = {0};
    if (!PyArg_ParseTuple(arguments, "iiO&", &fd, &link, parse_frame, &request))
        return NULL;
    if (image_read(fd, &image, &err) == 0)
        image_load(&image, link, &request, &err);
    return PyErr_Format(PyExc_OSError, "%s", err.text);
}
