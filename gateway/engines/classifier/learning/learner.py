"""Keeps a classifier's cascade up to date in the background: its encoder, and its correction."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.encoders.second_stage import SecondStage
from gateway.engines.classifier.learning.rehearsal import Row
from gateway.engines.classifier.learning.saved_refit import Refit, SavedRefit
from gateway.logs import without_message
from gateway.neutral.requests import Label

if TYPE_CHECKING:
    from gateway.engines.classifier.learning.refit import ReadRow, Refitter

NEWEST_FITTED = 4000  # older labels still rule on their own text and its near copies
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5, 600

RefitState = Literal["none", "fitting", "in use", "rejected", "failed"]

logger = logging.getLogger(__name__)


class Learner:
    """Replaces `cascade` atomically, so that no text is scored by a half-applied change."""

    def __init__(self, base: Cascade, saved: SavedRefit) -> None:
        self.cascade = self._base = base
        self._saved = saved
        self._good = saved.load(base)
        """The last refit that passed its checks."""
        self.refit: RefitState = "none"
        self._labels: list[Label] = []
        self._changed = threading.Condition()
        self._stale = False
        self._refitter: Refitter | None = None
        self._read: dict[str, ReadRow] = {}
        threading.Thread(target=self._refit_forever, name="refit", daemon=True).start()

    def learn(self, labels: list[Label]) -> None:
        with self._changed:
            if labels[-NEWEST_FITTED:] != self._labels or not labels:
                self._labels = labels[-NEWEST_FITTED:]
                self._start_refit()

    def fetch_encoder(self, load: Callable[[], SecondStage]) -> None:
        """Load the encoder in the background. The n-grams answer alone until it is ready."""
        threading.Thread(target=self._fetch, args=[load], name="download", daemon=True).start()

    def _fetch(self, load: Callable[[], SecondStage]) -> None:
        logger.info("The ad filter's encoder is being fetched. Until then its n-grams answer alone")
        wait = FIRST_RETRY_SECONDS
        while True:
            try:
                encoder = load()
                break
            except Exception as error:
                logger.warning("The ad filter has no encoder, and retries in %d s: %s", wait, error)
            time.sleep(wait)
            wait = min(2 * wait, LAST_RETRY_SECONDS)
        with self._changed:
            self._base = replace(self._base, encoder=encoder)
            self._good = self._saved.load(self._base) or self._good
            self._start_refit()
        logger.info("The ad filter's encoder is in use")

    def _start_refit(self) -> None:
        self._stale = bool(self._labels)
        self.refit = "fitting" if self._labels else "none"
        if self._labels:
            self._apply()
        else:
            self._keep(None)
        self._changed.notify()

    def _apply(self) -> None:
        base = self._base
        corrections = (*base.corrections, self._good.correction) if self._good else base.corrections
        if (self.cascade.encoder, self.cascade.corrections) != (base.encoder, corrections):
            self.cascade = replace(base, corrections=corrections)

    def _keep(self, refit: Refit | None) -> None:
        self._good = refit
        self._saved.replace(self._base, refit)
        self._apply()

    def _refit_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stale)
                base, labels, good, self._stale = self._base, self._labels, self._good, False
            refit, state = self._refitted(base, labels, good)
            with self._changed:
                if self._labels and base is self._base:
                    self._keep(refit)
                    self.refit = "fitting" if self._stale else state

    def _refitted(
        self, base: Cascade, labels: list[Label], good: Refit | None
    ) -> tuple[Refit | None, RefitState]:
        """Fit the labels. If that fails its checks, keep what the last good refit had of them."""
        ids = {label.id for label in labels}
        try:
            if (saved := self._saved.load(base)) and saved.label_ids == ids:
                return saved, "in use"
            if refit := self._fit(base, labels):
                logger.info("The ad filter was refitted to %d labels", len(labels))
                return refit, "in use"
            logger.warning("The ad filter's refit was worse on held-out rows, and is not used")
            if good and not good.label_ids <= ids:  # nothing may stay of a deleted label
                good = self._fit(base, [label for label in labels if label.id in good.label_ids])
            return good, "rejected"
        except Exception as error:
            logger.error("The ad filter's refit failed: %s", without_message(error))
            return (good if good and good.label_ids <= ids else None), "failed"

    def _fit(self, base: Cascade, labels: list[Label]) -> Refit | None:
        from gateway.engines.classifier.learning.refit import Refitter  # SciPy is large

        if not labels:
            return None
        if not self._refitter or self._refitter.cascade is not base:
            self._refitter, self._read = Refitter(base), {}
        read = self._refitter.read
        self._read = {
            label.id: self._read.get(label.id) or read([Row(label.text, label.is_ad)])[0]
            for label in labels
        }
        correction = self._refitter.refit(list(self._read.values()))
        return Refit(correction, frozenset(self._read)) if correction else None
