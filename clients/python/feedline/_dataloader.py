"""The arguments of PyTorch's DataLoader, each with the way that a Loader does the same."""

import difflib
from collections.abc import Iterable, Mapping

_OUR_WAYS = {
    "dataset": "give data=, which takes a folder, a table, a list or an ImageFolder",
    "shuffle": "the recipe sets the order, and presets for training shuffle already; to change "
    "it, give overrides={{'sampler.shuffle': {is_on}}}",
    "drop_last": "give last_batch={last_batch!r}",
    "num_workers": "the work runs on a daemon's threads, by default one for each core; to limit "
    "them, give threads={threads}",
    "prefetch_factor": "give prefetch=, which counts the batches ahead in all",
    "sampler": "ranks divide an epoch by themselves, so no DistributedSampler is needed; the "
    "recipe's `sampler` shuffles and balances classes, and source.split and source.where pick "
    "samples",
    "batch_sampler": "give batch_size=, and in the recipe sampler.buckets, sampler.aspect_groups "
    "or sampler.per_class",
    "collate_fn": "give transform= to change each batch, or batch.pad_to in the recipe to pad "
    "images of different sizes",
    "pin_memory": "give framework='torch' and to_device='cuda', which also uploads the batches",
    "pin_memory_device": "give framework='torch' and to_device=",
    "generator": "give seed=",
    "worker_init_fn": "leave it out; all draws follow from seed=",
    "persistent_workers": "leave it out; the daemon lasts as long as the loader",
    "multiprocessing_context": "leave it out; no Python process is started",
    "in_order": "leave it out; batches always come in order",
}


def refuse_arguments(unknown: Mapping[str, object], known: Iterable[str]) -> None:
    """Names them all at once, since a call that was copied from a DataLoader's has several."""
    lines = []
    for name, value in unknown.items():
        if name in _OUR_WAYS:
            is_on = not isinstance(value, int) or value > 0
            advice = _OUR_WAYS[name].format(
                is_on=is_on,
                last_batch="drop" if is_on else "partial",
                threads=max(value, 1) if isinstance(value, int) else "N",
            )
        elif similar := difflib.get_close_matches(name, list(known), 1):
            advice = f"did you mean {similar[0]}=?"
        else:
            advice = "help(feedline.Loader) lists those that it takes"
        lines.append(f"Loader takes no argument {name!r}: {advice}")
    if lines:
        raise TypeError("\n".join(lines))
