#include "pipeline/engine/device.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/gpu.h"

/* A daemon sees the GPUs of the rank that started it. If it is shared, GPU 0 is that rank's, and
 * if each rank has its own and sees several GPUs, they all have the same GPU 0. */
static bool takes_all_ranks_work(const fl_recipe *recipe, const fl_gpu_facts *gpu)
{
    bool is_named = strchr(recipe->device, ':') != NULL;
    if (recipe->ranks == FL_RANKS_SHARE_DAEMON)
        return !is_named || gpu->visible == 1;
    return recipe->ranks == FL_RANKS_HAVE_OWN_DAEMONS && !is_named && gpu->visible > 1;
}

#define ALL_RANKS \
    "one GPU would do the work of all this host's ranks; device: trainer uses each rank's own"
#define EXCLUSIVE \
    "GPU %d is in exclusive-process mode, so no trainer could use it beside the daemon"

/* The probe comes last, since its context takes memory and may lock a trainer out. */
static fl_status check_automatic_choice(const fl_recipe *recipe, fl_error *err)
{
    fl_gpu_facts gpu;
    FL_TRY(fl_gpu_describe(0, &gpu, err));
    if (takes_all_ranks_work(recipe, &gpu))
        return fl_fail(err, FL_ERR_VALUE, ALL_RANKS);
    if (gpu.is_exclusive)
        return fl_fail(err, FL_ERR_VALUE, EXCLUSIVE, 0);
    return fl_gpu_probe(0, err);
}

static int choose_automatically(const fl_recipe *recipe, const fl_log *log)
{
    fl_error why_not;
    if (check_automatic_choice(recipe, &why_not) != FL_OK) {
        fl_log_line(log, "%s: device auto is cpu, as %s", recipe->name, why_not.message);
        return FL_CPU;
    }
    fl_log_line(log, "%s: device auto is %s", recipe->name, fl_device_name(0).text);
    return 0;
}

static fl_status check_named_choice(const fl_recipe *recipe, int device, const fl_log *log,
                                    fl_error *err)
{
    fl_gpu_facts gpu;
    FL_TRY(fl_gpu_describe(device, &gpu, err));
    if (takes_all_ranks_work(recipe, &gpu))
        fl_log_warning(log, "with device: %s, " ALL_RANKS, recipe->device);
    if (gpu.is_exclusive)
        fl_log_warning(log, EXCLUSIVE "; device: trainer needs no second process", device);
    return fl_gpu_probe(device, err);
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
    if (check_named_choice(recipe, *device, log, &why_not) != FL_OK)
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
