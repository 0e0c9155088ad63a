#include "tars.h"

#include <archive_entry.h>

static void add_member(struct archive *tar, const char *member)
{
    size_t length = strcspn(member, "=>@");
    const char *rest = member[length] ? member + length + 1 : member;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, strndupa(member, length));
    mode_t type = *basename(member) == '\0' ? AE_IFDIR
                  : member[length] == '@'   ? AE_IFLNK
                                            : AE_IFREG;
    archive_entry_set_mode(entry, type | 0644);
    if (member[length] == '>')
        archive_entry_set_hardlink(entry, rest);
    else if (member[length] == '@')
        archive_entry_set_symlink(entry, rest);
    else
        archive_entry_set_size(entry, (int64_t)strlen(rest));
    assert_true(archive_write_header(tar, entry) >= ARCHIVE_WARN);
    archive_write_data(tar, rest, strlen(rest));
    archive_entry_free(entry);
}

void write_tar(const char *path, int format, fl_texts members)
{
    struct archive *tar = archive_write_new();
    archive_write_set_format(tar, format);
    assert_int_equal(archive_write_open_filename(tar, path), ARCHIVE_OK);
    for (int i = 0; i < members.count; i++)
        add_member(tar, members.at[i]);
    assert_int_equal(archive_write_free(tar), ARCHIVE_OK);
}
