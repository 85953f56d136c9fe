"""The races. Each module's GROUPS holds its lists of them, by the names that the command takes."""

from peers.races import (
    cluster,
    decomposition,
    every_call,
    graphs,
    large,
    pairwise,
    scaling,
    structure,
)

GROUPS = {
    name: races
    for module in (pairwise, decomposition, cluster, graphs, large, structure, scaling, every_call)
    for name, races in module.GROUPS.items()
}
