"""Loader(sample_transform=...): a user's function on each row, in worker processes.

    transform    SampleTransform, which cuts a batch into samples and stacks the results
    rows         the cutting and the stacking
    geometry     the fields that go stale when the function moves an image's pixels
    workers      the processes, and the threads that feed them
    memory       the shared memory through which samples and results travel
    generators   the seeding of every generator that the function may draw from

A row's result depends on its sample and its position alone, never on the worker that made it. The
workers are processes, because threads would share the GIL and the global generators. They are
forked, so the function need not be pickled, and they belong to one pass: each pass sees the
function's variables as they are when it starts, and an idle loader has no workers.
"""
