#include "clients/cli/address_flags.h"

fl_status fl_address_flags_resolve(fl_address_flags *address, const fl_pipeline *pipeline,
                                   fl_error *err)
{
    const fl_recipe *recipe = pipeline->recipe;
    fl_slice slice = {(uint64_t)(address->seed < 0 ? recipe->seed : address->seed),
                      (uint64_t)FL_MAX(address->epoch, 0), (uint64_t)FL_MAX(address->start, 0),
                      (uint64_t)recipe->format.batch_size};
    if (address->at && (address->seed >= 0 || address->epoch >= 0 || address->start >= 0))
        return fl_fail(err, FL_ERR_VALUE,
                       "--at names the seed, epoch and start; give it without their flags");
    if (address->at &&
        fl_address_read(address->at, fl_pipeline_fingerprints(pipeline),
                        fl_dataset_former_fingerprint(pipeline->dataset), &slice, err) != FL_OK)
        return err->status = FL_ERR_VALUE; /* a fault of the command line */
    if (address->at && address->count == 0)
        address->count = (int64_t)slice.count;
    address->seed = (int64_t)slice.seed;
    address->epoch = (int64_t)slice.epoch;
    address->start = (int64_t)slice.start;
    address->batch_size = (int64_t)slice.count;
    return FL_OK;
}
