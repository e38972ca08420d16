"""Scores texts: rulings and n-grams as a request is prepared, the encoder in micro-batches."""

import hashlib
from dataclasses import dataclass, field

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.classifier.cascade import BATCH_TOKENS, Cascade
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.learner import Learner
from gateway.engines.classifier.loading import (
    awaits_download,
    load_cascade,
    load_first_stage,
    load_second_stage,
)
from gateway.engines.classifier.rulings import Rulings
from gateway.engines.classifier.score_cache import ScoreCache, TextScore
from gateway.engines.classifier.second_stage import Window
from gateway.engines.classifier.text import OVERLAP, WINDOW
from gateway.errors import GatewayError
from gateway.neutral.events import Event, Scored, Taught
from gateway.neutral.requests import ClassifyRequest, TeachRequest
from gateway.progress import Report
from gateway.scheduling.packing import Packer

MAX_QUEUED_WINDOWS = 4096  # for each caller: minutes of work. Below it, any one request is taken
PROCESS_BYTES, TORCH_BYTES, SENTENCE_ENCODER_BYTES = 70 * 10**6, 300 * 10**6, 250 * 10**6
CAPABILITIES = ("moderation", "learning")


@dataclass(eq=False, slots=True)
class Job:
    request_id: str
    caller: str
    cascade: Cascade
    texts: list[TextScore] = field(default_factory=list)
    unscored: dict[Window, TextScore] = field(default_factory=dict)


class ClassifierAdapter(Adapter[ClassifyRequest | TeachRequest, Job]):
    @classmethod
    def backends(cls) -> list[str]:
        return ["cpu"]

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        load_cascade(entry, ClassifierFolder.locate(entry, report, offline=False), report)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        folder = ClassifierFolder.on_disk(entry)
        return folder is not None and not awaits_download(entry, folder)

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        folder, memory = ClassifierFolder.find(entry, report), PROCESS_BYTES
        if "encoder" in (entry.stages or folder.stages):
            weights = sum(file.stat().st_size for file in folder.path.glob("*.safetensors"))
            fine_tuned = TORCH_BYTES + weights // 2  # int8 layers, and embeddings in float
            memory += SENTENCE_ENCODER_BYTES if folder.sentence_encoder else fine_tuned
        return ModelDetails(capabilities=CAPABILITIES, memory=memory)

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        folder = ClassifierFolder.find(entry, report)
        if awaits_download(entry, folder) and "ngrams" in (entry.stages or folder.stages):
            self._learner = Learner(load_first_stage(entry, folder))
            self._learner.fetch_encoder(lambda: load_second_stage(entry, folder, lambda _: None))
        else:
            self._learner = Learner(load_cascade(entry, folder, report))
        self._rulings = Rulings()
        self._remembered = ScoreCache()
        self._packers: dict[str, Packer[Window]] = {}
        """By caller, in the order of their turns."""
        self._jobs: dict[str, Job] = {}
        self._owners: dict[Window, Job] = {}

    def backend(self) -> str:
        return "cpu"

    def details(self) -> ModelDetails:
        cascade = self._learner.cascade
        settings = {
            "stages": cascade.stages,
            "learned_labels": len(self._rulings.labels),
            "refit": self._learner.refit,
            "float_layers": cascade.encoder.float_layers if cascade.encoder else None,
            "window_bytes": WINDOW if cascade.version else None,
            "window_overlap_bytes": OVERLAP if cascade.version else None,
            "microbatch": True,
            "max_batch": BATCH_TOKENS,  # a text has at least one token
            "max_batch_tokens": BATCH_TOKENS,
            "batch_wait_ms": 0,
        }
        return ModelDetails(offloaded_layers=0, capabilities=CAPABILITIES, settings=settings)

    def prepare(self, request: ClassifyRequest | TeachRequest) -> Job | Taught:
        if isinstance(request, TeachRequest):  # the server sends one at a time
            self._rulings = self._rulings.taught(request)
            self._learner.learn([known.label for known in self._rulings.labels.values()])
            return Taught(request.id)
        job = Job(request.id, request.caller, self._learner.cascade)
        job.texts = [self._triage(text, job) for text in request.texts]
        return job

    def submit(self, job: Job) -> None:
        packer = self._packers.setdefault(job.caller, Packer(BATCH_TOKENS))
        if job.unscored and len(packer) >= MAX_QUEUED_WINDOWS:
            message = f"The classifier already has {MAX_QUEUED_WINDOWS} pieces of text to score."
            raise GatewayError(message, status=429, code="queue_full", retry_after=5)
        self._jobs[job.request_id] = job
        for window in job.unscored:
            self._owners[window] = job
            packer.add(window, len(window.tokens))

    def step(self) -> list[Event]:
        # What the n-grams settled does not wait for a batch.
        if not (done := self._take_done()):
            caller = next(caller for caller, packer in self._packers.items() if len(packer))
            self._packers[caller] = self._packers.pop(caller)
            batch = self._packers[caller].take()
            for window, score in zip(batch, self._learner.cascade.finish(batch), strict=True):
                text = self._owners.pop(window).unscored.pop(window)
                text.score = max(text.score, score)
            done = self._take_done()
        return [self._scored(job) for job in done]

    def cancel(self, request_id: str) -> None:
        job = self._jobs.pop(request_id)
        for window in job.unscored:
            self._packers[job.caller].discard(window)
            del self._owners[window]

    def occupancy(self) -> Occupancy:
        return Occupancy(waiting=len(self._owners))

    def _triage(self, text: str, job: Job) -> TextScore:
        if ruling := self._rulings.on(text):
            score, stage = ruling
            return TextScore(score, [stage])
        # By caller, since a quick answer would tell one key what another has sent.
        key = hashlib.sha256(f"{job.caller}:{text}".encode()).digest()
        if known := self._remembered.get(job.cascade, key):
            return known
        settled, unsure = job.cascade.triage(text)
        stages = [stage for stage in job.cascade.stages if unsure or stage == "ngrams"]
        result = TextScore(settled, stages, key)
        job.unscored |= dict.fromkeys(unsure, result)
        return result

    def _take_done(self) -> list[Job]:
        done = [request_id for request_id, job in self._jobs.items() if not job.unscored]
        return [self._jobs.pop(request_id) for request_id in done]

    def _scored(self, job: Job) -> Scored:
        if job.cascade is self._learner.cascade:
            self._remembered.put(job.cascade, job.texts)
        return Scored(job.request_id, [t.score for t in job.texts], [t.stages for t in job.texts])
