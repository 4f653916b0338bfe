"""A mono downmix that leaves out channels which would cancel the others."""

import math

import numpy as np

TIME_CONSTANT = 1.0  # seconds of history in the channel covariance
# The fraction of the summed powers that may be lost when a channel is added to the mix: 0 if the two are
# uncorrelated, 1 if they cancel completely. The two thresholds and the bias are hysteresis.
MAX_LOSS_TO_KEEP, MAX_LOSS_TO_RESTORE = 0.3, 0.1
ACTIVE_POWER_BIAS = 2


class Downmixer:
    """Averages the channels that do not cancel, causally.

    A cancelling channel is muted and not inverted, since inversion would cancel whatever the channels have in phase.
    """

    def __init__(self, hop_seconds: float) -> None:
        self._decay = math.exp(-hop_seconds / TIME_CONSTANT)
        self._covariance = np.zeros((1, 1))  # broadcast to (channels, channels) by the first hop
        self._weights: np.ndarray | None = None

    def mix_hop(self, hop: np.ndarray) -> np.ndarray:
        """Convert the next (n, channels) to (n,)."""
        if hop.shape[1] == 1:
            return hop[:, 0]
        channels = np.array(hop.T, np.float64, order="C")
        centered = channels - channels.mean(axis=1, keepdims=True)
        self._covariance = self._decay * self._covariance + centered @ centered.T
        previous = self._weights
        self._weights = self._compute_weights(np.ones(len(channels), bool) if previous is None else previous > 0)
        mono = self._weights @ channels
        if previous is not None and (previous != self._weights).any():
            mono += np.linspace(1, 0, len(hop)) * ((previous - self._weights) @ channels)  # crossfade
        return mono

    def _compute_weights(self, is_active: np.ndarray) -> np.ndarray:
        """Add the channels to the mix in order of decreasing power, skipping each that would cancel it."""
        powers = self._covariance.diagonal()
        mask, mix_power = np.zeros(len(powers)), 0.0
        for index in np.argsort(-np.where(is_active, ACTIVE_POWER_BIAS * powers, powers), kind="stable"):
            cross_power = 2 * self._covariance[index] @ mask
            max_loss = MAX_LOSS_TO_KEEP if is_active[index] else MAX_LOSS_TO_RESTORE
            if -cross_power <= max_loss * (mix_power + powers[index]):
                mask[index] = 1
                mix_power += powers[index] + cross_power
        return mask / mask.sum()
