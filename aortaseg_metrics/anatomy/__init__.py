"""Describe one mask: its centrelines, trunk, named branches, segments and diameters.

Start at `split.split_tree`, which turns a mask into a `tree.Tree`:

1. `skeleton` traces one centreline tree through the mask.
2. `naming` chooses the trunk's path and the vessels' names, among the candidate branches that `branches` finds.
3. `branches` assigns the voxels.
4. The branches are ordered from the root down, and the trunk is divided into segments.

`diameters` then measures the result. Imports run one way: `naming` uses `branches`, which uses `skeleton`, as does
`diameters`. All share the geometry in `graph` and `pose`. `cache` keeps what is derived from a reference.
"""
