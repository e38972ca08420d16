"""From a classifier's folder to its cascade."""

from dataclasses import replace

from gateway.config.entry import ModelEntry
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.encoders.head import Head
from gateway.engines.classifier.encoders.second_stage import FineTuned, Frozen, SecondStage
from gateway.engines.classifier.encoders.sentence_files import SentenceFiles
from gateway.engines.classifier.folder import CORRECTION, HEAD, ClassifierFolder
from gateway.engines.classifier.learning.correction import Correction
from gateway.engines.classifier.ngrams import NgramModel
from gateway.engines.cores import usable_cores
from gateway.errors import GatewayError, needing_extra
from gateway.progress import Report


def load_cascade(
    entry: ModelEntry, folder: ClassifierFolder, report: Report, *, int8: bool = True
) -> Cascade:
    """Load all of the entry's stages, downloading what they need."""
    cascade = load_first_stage(entry, folder)
    if "encoder" not in (entry.stages or folder.stages):
        return cascade
    return replace(cascade, encoder=load_second_stage(entry, folder, report, int8=int8))


def load_first_stage(entry: ModelEntry, folder: ClassifierFolder) -> Cascade:
    stages, manifest = entry.stages or folder.stages, folder.manifest
    if not set(stages) <= set(folder.stages):
        raise GatewayError(f"stages is {stages}, but {entry.source} has only {folder.stages}")
    if not manifest:
        return Cascade(None, None, version=None)
    if entry.ad_label != "ad" and ("ngrams" in stages or not folder.has_checkpoint):
        raise GatewayError(f"it has no label {entry.ad_label!r}. Its labels are: ad, normal")
    ngrams = NgramModel.load(folder.ngrams, manifest.version) if "ngrams" in stages else None
    corrections = (Correction.load(folder.path / CORRECTION),) if manifest.corrected else ()
    return Cascade(ngrams, None, manifest.band, manifest.version, corrections)


def load_second_stage(
    entry: ModelEntry, folder: ClassifierFolder, report: Report, *, int8: bool = True
) -> SecondStage:
    """Load the encoder. Its runtime is imported only here, to keep the n-grams quick and small."""
    threads = entry.threads or usable_cores()
    if folder.sentence_encoder:
        from gateway.engines.classifier.encoders.sentence_encoder import SentenceEncoder

        files = SentenceFiles.prepare(folder.sentence_encoder, report)
        return Frozen(SentenceEncoder(files, threads), Head.load(folder.path / HEAD))
    with needing_extra("moderation"):
        from gateway.engines.classifier.encoders.fine_tuned import Encoder
    return FineTuned(Encoder(folder.path, entry.ad_label, threads, report, int8=int8))


def awaits_download(entry: ModelEntry, folder: ClassifierFolder) -> bool:
    source = folder.sentence_encoder
    wanted = "encoder" in (entry.stages or folder.stages)
    return bool(source and wanted and not SentenceFiles.on_disk(source))
