/* Writes tar files for tests. */
#pragma once

#include <archive.h>

#include "sources.h"

enum { TAR_BLOCK = 512 };

/* "NAME=CONTENTS" is a file, "NAME>TARGET" a hard link, "NAME@TARGET" a symbolic one, and "NAME/" a
 * folder. A bare name is a file that holds it. */
void write_tar(const char *path, int format, fl_texts members);

#define make_tar(path, ...) write_tar(path, ARCHIVE_FORMAT_TAR_USTAR, (fl_texts)TEXTS(__VA_ARGS__))
