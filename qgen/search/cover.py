"""Picks what gains enough at the least cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

_Change = TypeVar("_Change")


@dataclass(frozen=True)
class Offer(Generic[_Change]):
    change: _Change
    gain: float
    cost: float  # positive


def cheapest_cover(offers: Sequence[Offer[_Change]], need: float) -> list[Offer[_Change]]:
    """Offers whose gains add up to `need`, or all if none do.

    The best bargains go first. Since the last may overshoot by far, each shorter run of them is also tried with the
    cheapest single offer that completes it.
    """
    ranked, covers, total = sorted(offers, key=lambda offer: -offer.gain / offer.cost), [], 0.0
    for count, offer in enumerate(ranked):
        if total >= need:
            break
        if enough := [last for last in ranked[count:] if total + last.gain >= need]:
            covers.append(_without_spares([*ranked[:count], min(enough, key=lambda last: last.cost)], need))
        total += offer.gain
    return min(covers, key=lambda cover: sum(offer.cost for offer in cover), default=ranked if need > 0 else [])


def _without_spares(cover: list[Offer[_Change]], need: float) -> list[Offer[_Change]]:
    spare, kept = sum(offer.gain for offer in cover) - need, []
    for offer in sorted(cover, key=lambda offer: -offer.cost):
        if offer.gain <= spare:
            spare -= offer.gain
        else:
            kept.append(offer)
    return kept
