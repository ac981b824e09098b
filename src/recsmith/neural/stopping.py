"""When to stop, from the validation quality by epoch."""

# Counted in steps, since an epoch is one step on a tiny log and thousands on a large one.
STEPS_BETWEEN_CHECKS = 48
MAX_STEPS, MIN_EPOCH_LIMIT = 12_000, 100
PATIENCE = 4  # checks without a gain, or a quarter of all checks so far if that is more
MIN_GAIN = 1.002
TRAILING_SHARE = 0.9

Curve = dict[int, float]


def epochs_between_checks(steps_per_epoch: int) -> int:
    return -(-STEPS_BETWEEN_CHECKS // steps_per_epoch)


def most_epochs(steps_per_epoch: int) -> int:
    return max(MIN_EPOCH_LIMIT, MAX_STEPS // steps_per_epoch)


def best_epoch(curve: Curve) -> int:
    """The last that gained more than noise."""
    best = min(curve)
    for epoch, quality in curve.items():
        if quality > MIN_GAIN * curve[best]:
            best = epoch
    return best


def has_stalled(curve: Curve) -> bool:
    best = best_epoch(curve)
    return sum(epoch > best for epoch in curve) >= max(PATIENCE, len(curve) // 4)


def trails(curve: Curve, rival: Curve) -> bool:
    """Whether it is well behind where another training was by then."""
    reached = max((quality for epoch, quality in rival.items() if epoch <= max(curve)), default=0)
    return len(curve) >= PATIENCE and max(curve.values()) < TRAILING_SHARE * reached
