"""From a centreline tree and a path through it to the trunk, the branches, their voxels and the segments.

1. `division` takes the path as a `trunk.Trunk`, with its false lumens.
2. `candidates` finds the candidate branches outside that trunk's wall.
3. `voxels` assigns each voxel to the trunk or to a branch.
4. `segments` divides the trunk at the origins of the named vessels.

`naming` runs the first two steps for each path that could be the trunk. The last two run once, on the best.
"""
