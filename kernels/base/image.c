#include "kernels/base/image.h"

#include <stdio.h>

fl_size_text fl_size_describe(fl_size size)
{
    fl_size_text out;
    snprintf(out.text, sizeof out.text, "%d high x %d wide", size.height, size.width);
    return out;
}
