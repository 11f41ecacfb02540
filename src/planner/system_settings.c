#include "planner/system_settings.h"

#include "base/fd.h"
#include "sandbox/host.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

/* Files, where a program does not list the folder: whatever else is put there stays unseen. None is
 * a usual place for a password, a key or a private address, as these are: /etc/profile, Maven's
 * settings.xml, Java's management folder, R's Renviron.site, php.ini, Chromium's policies. */
static const struct {
    const char *folder; /* apart, so that /etc is searched once for each */
    const char *names;
} patterns[] = {
    {"/etc/java*", "{jvm*.cfg,logging.properties,psfontj2d.properties,security/{java.security,"
                   "java.policy,default.policy,nss.cfg,blocked.certs,policy/unlimited/*.policy}}"},
    {"/etc/maven", "{m2.conf,logging/simplelogger.properties}"},
    {"/etc/R", "{Renviron,Makeconf,ldpaths,javaconf}"},
    {"/etc/ImageMagick-{6,7}", "*.xml"},
    {"/etc/libreoffice", "{sofficerc,psprint.conf,registry}"},
    {"/etc/groff", "{man,mdoc}.local"},
    {"/etc/texmf", "web2c/texmf.cnf"},
    {"/etc/dotnet", "install_location*"},
    {"/etc", "{chromium.d,manpath.config,papersize,timezone}"},
    {"/var/lib", "{texmf,ghostscript}"},
};

static bool holds_only_public(const char *path)
{
    AUTO_DIR dir = fd_open_dir(AT_FDCWD, path);
    struct stat info;
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));)
        if (fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            !(info.st_mode & S_IROTH))
            return false;
    return true;
}

static void add_public(const char *folder, const char *names, struct strlist *paths)
{
    AUTO_FREE char *pattern = mem_printf("%s/%s", folder, names);
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (host_is_public(found.gl_pathv[i]) && holds_only_public(found.gl_pathv[i]))
            strlist_add(paths, found.gl_pathv[i]);
    globfree(&found);
}

void system_settings_list(struct strlist *paths)
{
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        glob_t folders = {0};
        glob(patterns[i].folder, GLOB_BRACE, NULL, &folders);
        for (size_t j = 0; j < folders.gl_pathc; j++)
            add_public(folders.gl_pathv[j], patterns[i].names, paths);
        globfree(&folders);
    }
}
