"""The protocols as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

from mmengine.dist import all_gather_object, broadcast_object_list, is_main_process
from mmengine.evaluator import BaseMetric
from mmyolo.registry import METRICS

from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.report import format_scores
from aerodet.evaluation.scoring import score
from aerodet.evaluation.tables import Detections


@METRICS.register_module()
class ProtocolMetric(BaseMetric):
    """Keys are `protocol/AP50` and `protocol/AP50/class`. The pipeline must pack `img_id` and `record`."""

    default_prefix = ""

    def __init__(self, protocols: Sequence[str] = ("visdrone", "ultralytics-8.3")) -> None:
        super().__init__()
        self.protocols = [
            get_protocol(name).name for name in ([protocols] if isinstance(protocols, str) else protocols)
        ]
        self.report = ""  # the tables of the latest evaluation, on the main rank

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
        return metrics[0]

    def compute_metrics(self, results: list) -> dict[str, float]:
        # The sampler repeats images to give every rank the same number.
        by_image = {image: (record, detections) for image, record, detections in results}
        records, detections = zip(*(by_image[image] for image in sorted(by_image)))
        all_scores = [score(name, records, detections, self.dataset_meta["classes"]) for name in self.protocols]
        self.report = "\n\n".join(map(format_scores, all_scores))
        metrics = {}
        for scores in all_scores:
            metrics |= {f"{scores.protocol}/{key}": value for key, value in scores.overall.items()}
            for key in ("AP", "AP50"):
                metrics |= {f"{scores.protocol}/{key}/{n}": v for n, v in scores.per_class.get(key, {}).items()}
        return metrics
