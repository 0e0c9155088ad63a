/* Writes small JPEG files of many kinds into the current folder, for a fuzzer to start from. */
#include "jpegs.h"

int main(void)
{
    static const J_COLOR_SPACE spaces[] = {JCS_YCbCr, JCS_GRAYSCALE, JCS_YCbCr, JCS_YCCK,
                                           JCS_YCbCr};
    for (int i = 0; i < 120; i++) {
        fl_bytes jpeg = make_jpeg((jpeg_kind){spaces[i % 5],
                                              {1 + i % 2, 1 + i / 2 % 2},
                                              .progressive = i % 7 < 2,
                                              .own_tables = i % 3,
                                              .restart_interval = i / 4 % 4,
                                              .size = {1 + i % 23, 1 + i * 7 % 90},
                                              .quality = 5 + i * 13 % 96});
        char name[32];
        snprintf(name, sizeof name, "seed-%d.jpg", i);
        FILE *file = fopen(name, "wbe");
        if (!file || fwrite(jpeg.data, jpeg.size, 1, file) != 1 || fclose(file) != 0) {
            perror(name);
            return 1;
        }
    }
    return 0;
}
