#include "clients/cli/place.h"

fl_status fl_place_resolve(fl_place_flags *place, const fl_pipeline *pipeline, fl_error *err)
{
    const fl_recipe *recipe = pipeline->recipe;
    fl_slice slice = {(uint64_t)(place->seed < 0 ? recipe->seed : place->seed),
                      (uint64_t)FL_MAX(place->epoch, 0), (uint64_t)FL_MAX(place->start, 0),
                      (uint64_t)recipe->format.batch_size};
    if (place->at && (place->seed >= 0 || place->epoch >= 0 || place->start >= 0))
        return fl_fail(err, FL_ERR_VALUE,
                       "--at names the seed, epoch and start; give it without their flags");
    if (place->at &&
        fl_address_read(place->at, fl_pipeline_fingerprints(pipeline),
                        fl_dataset_former_fingerprint(pipeline->dataset), &slice, err) != FL_OK)
        return err->status = FL_ERR_VALUE; /* a fault of the command line */
    if (place->at && place->count == 0)
        place->count = (int64_t)slice.count;
    place->seed = (int64_t)slice.seed;
    place->epoch = (int64_t)slice.epoch;
    place->start = (int64_t)slice.start;
    place->batch_size = (int64_t)slice.count;
    return FL_OK;
}
