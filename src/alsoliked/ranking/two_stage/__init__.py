"""The two-stage model: several algorithms propose candidates, and a small network scores them.

`algorithm` declares it, and `scorer` makes its lists. Both go from `candidates` through `features` to the
`network`, which `training` fits to the slices of the data that a `Split` holds out.
"""
