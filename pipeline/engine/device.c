#include "pipeline/engine/device.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/gpu.h"

static int choose_automatically(const fl_recipe *recipe, const fl_log *log)
{
    fl_error why_not;
    if (fl_gpu_probe(0, &why_not) != FL_OK) {
        fl_log_line(log, "%s: device auto is cpu, as %s", recipe->name, why_not.message);
        return FL_CPU;
    }
    fl_log_line(log, "%s: device auto is %s", recipe->name, fl_device_name(0).text);
    return 0;
}

fl_status fl_device_choose(const fl_recipe *recipe, const fl_log *log, int *device, fl_error *err)
{
    if (strncmp(recipe->device, "cuda", strlen("cuda")) != 0) {
        *device = strcmp(recipe->device, "auto") == 0 ? choose_automatically(recipe, log) : FL_CPU;
        return FL_OK;
    }
    const char *colon = strchr(recipe->device, ':');
    long long number = colon ? strtoll(colon + 1, NULL, 10) : 0;
    *device = (int)FL_MIN(number, INT_MAX);
    fl_error why_not;
    if (fl_gpu_probe(*device, &why_not) != FL_OK)
        return fl_fail(err, FL_ERR_VALUE, "device is %s, but %s", recipe->device, why_not.message);
    return FL_OK;
}

fl_device_text fl_device_name(int device)
{
    fl_device_text name = {"cpu"};
    if (device != FL_CPU)
        snprintf(name.text, sizeof name.text, "cuda:%d", device);
    return name;
}
