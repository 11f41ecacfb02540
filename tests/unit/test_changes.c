/* What only a caller in C can see: when finding changes is brief, and what the cache keeps. */
#include "base/fd.h"
#include "run/changes.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

struct scene {
    char path[32];
    struct plan_settings settings;
    struct workspace workspace;
    struct changes_order order;
};

static void make_files(int folder, const char *prefix, int count)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *name = mem_printf("%s%d", prefix, i);
        assert_int_equal(mknodat(folder, name, S_IFREG | 0600, 0), 0);
    }
}

static int set_up(void **state)
{
    struct scene *scene = *state = mem_alloc(sizeof *scene);
    snprintf(scene->path, sizeof scene->path, "/dev/shm/fumehood-XXXXXX");
    assert_non_null(mkdtemp(scene->path));
    scene->workspace = (struct workspace){open(scene->path, O_PATH | O_CLOEXEC), &scene->settings};
    scene->order.cache = index_cache_new();
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct scene *scene = *state;
    index_cache_free(scene->order.cache);
    fd_close(&scene->workspace.fd);
    return fd_remove_tree(AT_FDCWD, scene->path);
}

static struct changes *begin(struct scene *scene, bool brief)
{
    return changes_begin(&scene->workspace, scene->order, brief);
}

static void end(struct changes *changes, bool brief, size_t files, size_t deleted)
{
    CLEANUP(change_list_free) struct change_list list = {0};
    assert_non_null(changes);
    assert_true(changes_end(changes, brief, &list));
    assert_int_equal(json_array_size(list.files), files);
    assert_int_equal(json_array_size(list.deleted), deleted);
    assert_int_equal(list.warnings.count, 0);
    changes_free(changes);
}

static void a_small_folder_is_brief_and_nothing_is_kept(void **state)
{
    struct scene *scene = *state;
    make_files(scene->workspace.fd, "old", 100);
    struct changes *changes = begin(scene, true);
    make_files(scene->workspace.fd, "new", 1);
    end(changes, true, 1, 0);
    assert_true(index_cache_is_empty(scene->order.cache));
}

static void a_large_folder_is_brief_once_it_is_indexed(void **state)
{
    struct scene *scene = *state;
    make_files(scene->workspace.fd, "old", 1000);
    assert_null(begin(scene, true));
    end(begin(scene, false), true, 0, 0);
    struct changes *changes = begin(scene, true);
    make_files(scene->workspace.fd, "new", 2);
    assert_int_equal(renameat(scene->workspace.fd, "new0", scene->workspace.fd, "old0"), 0);
    assert_int_equal(unlinkat(scene->workspace.fd, "old1", 0), 0);
    end(changes, true, 2, 1);
}

static void many_changes_are_not_brief_and_none_is_lost(void **state)
{
    struct scene *scene = *state;
    for (int round = 0; round < 2; round++) {
        struct changes *changes = begin(scene, false);
        make_files(scene->workspace.fd, round ? "watched" : "walked", 1000);
        assert_false(changes_end(changes, true, &(struct change_list){0}));
        end(changes, false, 1000, 0);
    }
}

static void an_index_in_use_is_neither_waited_for_nor_freed(void **state)
{
    struct scene *scene = *state;
    make_files(scene->workspace.fd, "old", 1000);
    struct changes *changes = begin(scene, false), *abandoned = begin(scene, true);
    struct folder_index *index = index_cache_find(scene->order.cache, scene->workspace.fd);
    assert_true(folder_index_lock(index, true));
    assert_null(begin(scene, true));
    assert_false(changes_end(changes, true, &(struct change_list){0}));
    changes_free(abandoned);
    folder_index_unlock(index);
    index_cache_release(scene->order.cache, index);

    index_cache_expire(scene->order.cache, 0);
    assert_false(index_cache_is_empty(scene->order.cache));
    end(changes, true, 0, 0);
    index_cache_expire(scene->order.cache, 0);
    assert_true(index_cache_is_empty(scene->order.cache));
}

static void with_no_watch_to_be_had_it_walks(void **state)
{
    struct scene *scene = *state;
    make_files(scene->workspace.fd, "old", 1000);
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    index_cache_release(scene->order.cache,
                        index_cache_add(scene->order.cache, scene->workspace.fd));
    setrlimit(RLIMIT_NOFILE, &before);

    struct changes *changes = begin(scene, false);
    make_files(scene->workspace.fd, "new", 1);
    assert_false(changes_end(changes, true, &(struct change_list){0}));
    end(changes, false, 1, 0);
}

static void a_walk_of_many_folders_does_not_fill_its_own_queue(void **state)
{
    struct scene *scene = *state;
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *name = mem_printf("%d", i);
        assert_int_equal(mkdirat(scene->workspace.fd, name, 0700), 0);
    }
    end(begin(scene, false), true, 0, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_small_folder_is_brief_and_nothing_is_kept),
        TEST(a_large_folder_is_brief_once_it_is_indexed),
        TEST(many_changes_are_not_brief_and_none_is_lost),
        TEST(an_index_in_use_is_neither_waited_for_nor_freed),
        TEST(with_no_watch_to_be_had_it_walks),
        TEST(a_walk_of_many_folders_does_not_fill_its_own_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
