"""The protocols as an MMEngine metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.dist import all_gather_object, broadcast_object_list, is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.logging import MessageHub
from mmyolo.registry import METRICS

from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.results import write_submission
from aerodet.evaluation.tables import Detections
from aerodet.trees import listed


@METRICS.register_module()
class ProtocolMetric(BaseMetric):
    """Keys are `protocol/AP50` and `protocol/AP50/class`. The pipeline must pack `img_id` and `record`.

    Args:
        conf: The score threshold of the breakdown and the confusion matrix, which use the first protocol.
        submission: A zip file or folder to write the detections to, in VisDrone's format.
    """

    default_prefix = ""

    def __init__(
        self,
        protocols: Sequence[str] = ("visdrone", "ultralytics-8.3"),
        conf: float = 0.25,
        submission: str | None = None,
    ) -> None:
        super().__init__()
        self.protocols = [get_protocol(name).name for name in listed(protocols)]
        self.conf, self.submission = conf, submission

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            columns = (sample["pred_instances"][key].cpu().numpy() for key in ("bboxes", "scores", "labels"))
            self.results.append((sample["img_id"], sample["record"], Detections.from_corners(*columns)))

    def evaluate(self, size: int) -> dict[str, float]:
        # MMEngine would gather through a folder that all machines must share.
        gathered = [result for part in all_gather_object(self.results) for result in part]
        self.results.clear()
        metrics = [self.compute_metrics(gathered) if is_main_process() else {}]
        broadcast_object_list(metrics)
        # MMDetection's analyze_logs.py plots only these names by epoch.
        for ours, theirs in (("AP", "bbox_mAP"), ("AP50", "bbox_mAP_50")):
            if (value := metrics[0].get(f"{self.protocols[0]}/{ours}")) is not None:
                MessageHub.get_current_instance().update_scalar(f"val/{self.protocols[0]}/{theirs}", value)
        return metrics[0]

    def compute_metrics(self, results: list) -> dict[str, float]:
        # The sampler repeats images to give every rank the same number.
        by_image = {image: (record, detections) for image, record, detections in results}
        records, detections = zip(*(by_image[image] for image in sorted(by_image)))
        inputs = records, detections, self.dataset_meta["classes"]
        if self.submission:
            write_submission(Path(self.submission), *inputs)
        self.outcome = Outcome(
            self.protocols if self.dataset_meta.get("labelled", True) else (), *inputs, self.conf
        )
        return self.outcome.metrics

    def report(self, folder: Path) -> str:
        """The latest evaluation's tables, which go to `folder` with its plots. For the main rank only."""
        saved = f"Submission saved to {self.submission}" if self.submission else ""
        return "\n\n".join(filter(None, [self.outcome.report(folder), saved]))
