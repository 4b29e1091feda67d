"""The protocols as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

from mmengine.dist import all_gather_object, broadcast_object_list, is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.logging import MessageHub
from mmyolo.registry import METRICS

from aerodet.datasets.records import Record
from aerodet.evaluation.data_samples import detections_of, record_of
from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.tables import Detections
from aerodet.trees import listed


@METRICS.register_module()
class ProtocolMetric(BaseMetric):
    """Keys are `protocol/AP50` and `protocol/AP50/class`.

    The pipeline should pack `record`, which has the ignored regions too. Without it, the packed truths count.

    Args:
        conf: The score threshold of the breakdown and the confusion matrix, which use the first protocol.
    """

    default_prefix = ""

    def __init__(self, protocols: Sequence[str] = ("visdrone", "ultralytics-8.3"), conf: float = 0.25) -> None:
        super().__init__()
        self.protocols, self.conf = [get_protocol(name).name for name in listed(protocols)], conf
        self.outcome: Outcome | None = None  # of the latest evaluation, on the main rank

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            place = (sample["img_id"], sample["img_path"])  # numbers repeat where data sets are concatenated
            self.results.append((place, record_of(sample), detections_of(sample)))

    def evaluate(self, size: int) -> dict[str, float]:
        # MMEngine would gather through a folder that all machines must share.
        gathered = [result for part in all_gather_object(self.results) for result in part]
        self.results.clear()
        metrics = [self.compute_metrics(gathered) if is_main_process() else {}]
        broadcast_object_list(metrics)
        # MMDetection's analyze_logs.py plots only these names by epoch.
        for ours, theirs in (("AP", "bbox_mAP"), ("AP50", "bbox_mAP_50")):
            for protocol in self.protocols[:1]:
                if (value := metrics[0].get(f"{protocol}/{ours}")) is not None:
                    MessageHub.get_current_instance().update_scalar(f"val/{protocol}/{theirs}", value)
        return metrics[0]

    def compute_metrics(self, results: list) -> dict[str, float]:
        # The sampler repeats images to give every rank the same number.
        by_image: dict[Any, tuple[Record, Detections]] = {
            place: (record, found) for place, record, found in results
        }
        records, detections = zip(*(by_image[place] for place in sorted(by_image)))
        protocols = self.protocols if self.dataset_meta.get("labelled", True) else ()
        self.outcome = Outcome(protocols, records, detections, self.dataset_meta["classes"], self.conf)
        return self.outcome.metrics
