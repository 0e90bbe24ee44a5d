"""Whether a MetaTensor's affine still describes its voxels, judged by the record that MONAI's transforms leave on it.

`steps` reads the record, `history` replays it, and `slices` follows a volume that was cut down to a 2D image.
"""
