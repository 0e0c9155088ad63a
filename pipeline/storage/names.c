#include "pipeline/storage/names.h"

#include <stdio.h>
#include <string.h>

#include "pipeline/support/url.h"

/* ImageFolder's, then the other spellings and formats that the decoder reads. */
static const char *const image_extensions[] = {
    "jpg",  "jpeg", "png",  "ppm", "bmp", "pgm", "tif",  "tiff",
    "webp", "gif",  "jfif", "jpe", "pbm", "pnm", "avif",
};

const char *fl_name_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool fl_name_has_extension(const char *name, const char *extension)
{
    size_t length = strlen(name), wanted = strlen(extension);
    return length > wanted && name[length - wanted - 1] == '.' &&
           strcasecmp(name + length - wanted, extension) == 0;
}

bool fl_name_is_image(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(image_extensions); i++)
        if (fl_name_has_extension(name, image_extensions[i]))
            return true;
    return false;
}

const char *fl_name_other_image_format(const char *name)
{
    static const struct {
        const char *name, *extensions[12];
    } formats[] = {
        {"HEIC", {"heic", "heif", "hif"}},
        {"JPEG XL", {"jxl"}},
        {"JPEG 2000", {"jp2", "j2k", "jpf", "jpx"}},
        {"JPEG XR", {"jxr"}},
        {"DICOM", {"dcm", "dicom"}},
        {"NIfTI", {"nii", "nii.gz"}},
        {"NRRD", {"nrrd"}},
        {"MetaImage", {"mha", "mhd"}},
        {"FITS", {"fits"}},
        {"a microscope's format", {"svs", "ndpi", "mrxs", "czi", "nd2", "lif"}},
        {"camera raw", {"dng", "cr2", "cr3", "nef", "arw", "raf", "orf", "rw2", "pef", "srw"}},
        {"OpenEXR", {"exr"}},
        {"PFM", {"pfm"}},
        {"PAM", {"pam"}},
        {"Photoshop", {"psd", "psb"}},
        {"GIMP", {"xcf"}},
        {"SVG", {"svg"}},
        {"Targa", {"tga"}},
        {"DDS", {"dds"}},
        {"PCX", {"pcx"}},
        {"QOI", {"qoi"}},
        {"a Windows icon", {"ico"}},
    };
    for (size_t i = 0; i < FL_COUNT(formats); i++)
        for (const char *const *extension = formats[i].extensions; *extension; extension++)
            if (fl_name_has_extension(name, *extension))
                return formats[i].name;
    return NULL;
}

bool fl_name_is_metadata(const char *path)
{
    const char *name = fl_name_base(path);
    return strcmp(name, "metadata.csv") == 0 || strcmp(name, "metadata.jsonl") == 0;
}

static bool part_is(const char *part, size_t length, const char *name)
{
    return length == strlen(name) && memcmp(part, name, length) == 0;
}

/* Only names that nobody would give a class, which rules out Windows' old Recycled. */
static const char *const system_folders[] = {
    /* Synology, QNAP and NetApp */
    "@eaDir", "@tmp", "@sharebin", "#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot",
    "@Transcode", "@__thumb", "~snapshot",
    /* Windows */
    "$RECYCLE.BIN", "System Volume Information", "FOUND.000",
    /* Apple's file sharing */
    "Network Trash Folder", "Temporary Items", "TheVolumeSettingsFolder",
    /* Linux and Python */
    "lost+found", "__pycache__"};

static bool is_system_part(const char *part, size_t length)
{
    for (size_t i = 0; i < FL_COUNT(system_folders); i++)
        if (*part == *system_folders[i] && length == strlen(system_folders[i]) &&
            strncasecmp(part, system_folders[i], length) == 0)
            return true;
    return false;
}

static bool is_hidden_part(const char *part, size_t length)
{
    bool navigates = part_is(part, length, ".") || part_is(part, length, "..");
    return (*part == '.' && !navigates) || part_is(part, length, "__MACOSX") ||
           is_system_part(part, length);
}

static bool has_part(const char *path, bool (*is_wanted)(const char *part, size_t length))
{
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (is_wanted(path, length))
            return true;
    }
    return false;
}

bool fl_name_is_system(const char *path)
{
    return has_part(path, is_system_part);
}

bool fl_name_is_hidden(const char *path)
{
    return has_part(path, is_hidden_part);
}

bool fl_name_is_clutter(const char *path)
{
    static const char *const folders[] = {
        "__MACOSX", ".AppleDouble", ".ipynb_checkpoints", ".git",      ".svn",
        ".hg",      ".dvc",         ".thumbnails",        ".@__thumb", ".Trashes",
    };
    if (fl_name_is_hidden(fl_name_base(path)))
        return true;
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (strncmp(path, ".Trash-", strlen(".Trash-")) == 0)
            return true;
        for (size_t i = 0; *path && strchr("._", *path) && i < FL_COUNT(folders); i++)
            if (part_is(path, length, folders[i]))
                return true;
    }
    return false;
}

bool fl_name_may_be_folder(const char *name)
{
    static const char *const extensions[] = {
        "txt", "md",   "csv", "tsv", "json", "jsonl", "xml", "yaml", "yml",
        "pdf", "html", "log", "py",  "sh",   "mat",   "npy", "npz",  "pkl",
        "pt",  "bin",  "db",  "tar", "tgz",  "gz",    "zip",
    };
    for (size_t i = 0; i < FL_COUNT(extensions); i++)
        if (fl_name_has_extension(name, extensions[i]))
            return false;
    return !fl_name_is_image(name);
}

/* In an HTTP URL a file's % and ? have to be escaped, but a zip file's members are no URLs. */
static bool append_to_url(const char *name, char *url, size_t url_size)
{
    size_t used = strlen(url);
    for (; *name && used < url_size; name++) {
        bool is_escaped = strchr("%?", *name) && !strcasestr(url, ".zip/");
        used += snprintf(url + used, url_size - used, is_escaped ? "%%%02X" : "%c", *name);
    }
    return used < url_size;
}

bool fl_name_join(const char *folder, const char *name, char *out, size_t out_size)
{
    size_t length = *name == '/' || fl_is_url(name) ? 0 : strlen(folder);
    const char *slash = length > 0 && folder[length - 1] != '/' ? "/" : "";
    bool is_escaped = length > 0 && fl_is_http_url(folder) && strpbrk(name, "%?");
    return (size_t)snprintf(out, out_size, "%.*s%s%s", (int)length, folder, slash,
                            is_escaped ? "" : name) < out_size &&
           (!is_escaped || append_to_url(name, out, out_size));
}

fl_status fl_name_path(const char *folder, const char *name, char path[PATH_MAX], fl_error *err)
{
    if (!fl_name_join(folder, name, path, PATH_MAX))
        return fl_fail(err, FL_ERR_VALUE, "a path is over %d bytes long: %.200s...", PATH_MAX - 1,
                       path);
    return FL_OK;
}

const char *fl_name_within_folder(const char *name)
{
    return *name == '/' || fl_is_url(name) || strstr(name, "../") ? fl_name_base(name) : name;
}

void fl_name_use_slashes(char *path)
{
    for (char *at = path; (at = strchr(at, '\\'));)
        *at = '/';
}

size_t fl_name_stem_length(const char *path)
{
    const char *dot = strrchr(fl_name_base(path), '.');
    return dot ? (size_t)(dot - path) : strlen(path);
}
