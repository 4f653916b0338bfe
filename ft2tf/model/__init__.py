"""The network. It takes and returns tensors only.

Axes: B batch, T frames, K reference frames, C context frames, S articulation samples in a frame, F articulation
features, N visual tokens, W attention width, D a text encoder's width, M moving face points, E emotions, P pixels.
"""
