"""From a mask to one centreline tree.

1. `lumen` fills dissection flaps, and samples the inside of the mask as a graph.
2. `teasar` traces a tree in each connected piece. `rooted` holds the tree's data structures.
3. `contacts` finds where two vessels touch, and `reconnection` gives each its own origin.
4. `bridges` attaches detached pieces across gaps.

`centreline` is a second TEASAR tracer, which the split does not use. The two share their graph search, but serve
different ends. The split needs an aorta's topology, so `teasar` avoids necks, leaves out bulges and debris, and gives
up on noise. The metrics need lengths on any mask, however wrong, so `centreline` traces every piece as it is, keeps
its points on the mask's voxels, and runs to the very end of each vessel.
"""
