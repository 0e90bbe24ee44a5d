"""The report's pictures. `plot_data` picks what a case's pictures show, and `views` how its grid is looked at.

`projections` and `slices` draw it, `callouts` places the vessels' names, and `gallery` chooses the cases for the page.
The charts and the training curves are plain Matplotlib.
"""
