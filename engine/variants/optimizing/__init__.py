"""Search for the variant of a model that best meets a goal for speed and accuracy.

`images` divides the user's data, and `judging` scores answers with or without labels. `search`
decides which variants to try, `bench` measures them, and `choosing` picks the winner. `result`
holds the outcome, which `report` and `saving` write to files.
"""
