"""Comparing what two daemons serve."""

import itertools

from support import digest


def two_epochs(client, name, **request):
    """The second finds the seek indexes and the cached pixels of the first."""
    offer = client.hello(recipe=name)
    rows = offer["batch_size"]
    for epoch, start in itertools.product(range(2), range(0, offer["length"], rows)):
        client.ask(start, rows, seed=offer["seed"], epoch=epoch, **request)
    batches = {}
    while len(batches) < 2 * offer["length"] // rows:
        tensors = client.receive_batch()
        assert tensors["valid"].all()
        batches[client.header["id"]] = (client.header["tensors"], digest(tensors.values()))
    return batches
