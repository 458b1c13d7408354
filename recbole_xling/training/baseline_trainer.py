"""Our validation and checkpoints, around the epochs of a RecBole model's own trainer."""

import logging
from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from recbole.utils import ModelType

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.evaluation.scoring import DIVERGED, ScoredImpressions
from recbole_xling.persistence.model_directory import write_model_directory
from recbole_xling.recbole.baselines.dataset import UNSEEN, BaselineDataset
from recbole_xling.recbole.baselines.scoring import BaselineAdapter
from recbole_xling.recbole.loaders import ImpressionLoader, TrainingLoader
from recbole_xling.recbole.runtime import seed_everything, suppress_scaler_warning
from recbole_xling.training.steps import LossFunction
from recbole_xling.training.trainer import ImpressionTrainer
from recbole_xling.utils.errors import UserError

logger = logging.getLogger(__name__)


class BaselineTrainer(ImpressionTrainer):
    def __init__(self, config: Any, model: Any, dataset: BaselineDataset) -> None:
        self.dataset, self._adapter = dataset, BaselineAdapter(model, dataset)
        is_closed_form = config["MODEL_TYPE"] is ModelType.TRADITIONAL
        self.has_untrained_state = not is_closed_form
        self.is_resumable = dataset.spec.is_resumable and not is_closed_form
        # Graph models cache their propagated vectors in these, which new weights invalidate.
        caches = [name for name, value in model.other_parameter().items() if value is None]
        self._empty_caches = {} if is_closed_form else dict.fromkeys(caches)
        super().__init__(config, model)

    @property
    @override
    def adapter(self) -> BaselineAdapter:
        return self._adapter

    @property
    @override
    def training_data(self) -> ConvertedData:
        return self.dataset.data

    @override
    def score_impressions(
        self, loader: ImpressionLoader, show_progress: bool = False
    ) -> ScoredImpressions:
        # Some models sample random numbers even to predict.
        seed_everything(self.settings.seed, self.settings.reproducibility, self.device.type)
        self.model.load_other_parameter(self._empty_caches)
        return super().score_impressions(loader, show_progress)

    @override
    def summarise_test(self, test_data: ImpressionLoader) -> dict[str, Any]:
        dataset, candidates = self.dataset, test_data.candidates
        is_unseen = dataset.item_ids[candidates["item"]] == UNSEEN
        users = dataset.user_ids[dataset.data.get_impression_users(test_data.impressions)]
        shares = {
            "candidates": float(is_unseen.mean()),
            "clicks": float(is_unseen[candidates["clicked"]].mean()),
            "readers": float((users == UNSEEN).mean()),
        }
        history_item_count = int(np.sum(dataset.examples.impressions == 0))
        notes = [
            f"It also trained on {history_item_count:,} items from the users' histories.",
            "It had never seen {candidates:.0%} of the test candidates, {clicks:.0%} of those "
            "clicked, and the users of {readers:.0%} of the impressions.".format(**shares),
        ]
        return {"unseen": shares, "history_reads": history_item_count, "notes": notes}

    @override
    def write_model(self, directory: Path) -> None:
        data = self.training_data
        ids = {
            "first_id": UNSEEN + 1,
            "users": data.users["raw_user_id"][self.dataset.seen_users].tolist(),
            "items": data.items["raw_item_id"][self.dataset.seen_items].tolist(),
        }
        config = {"model": self.settings.model, "model_settings": self.settings.recbole_settings}
        write_model_directory(directory, config, self.model.state_dict(), ids)

    @override
    def resume_checkpoint(self, resume_file: str | Path) -> None:
        if self.is_resumable:
            super().resume_checkpoint(resume_file)
        else:
            logger.info(
                "%s starts again, since its state is not in its weights", self.settings.model
            )

    @override
    def _get_parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.model.parameters())}]

    @override
    def _start_epoch(self, index: int) -> None:
        pass

    @override
    def _run_steps(
        self, train_data: TrainingLoader, epoch: int, loss: LossFunction, show_progress: bool
    ) -> Any:
        base_trainer: Any = super(ImpressionTrainer, self)
        with suppress_scaler_warning():
            return base_trainer._train_epoch(train_data, epoch, loss, show_progress)

    def _check_nan(self, loss: torch.Tensor) -> None:
        if not loss.isfinite():
            raise UserError(DIVERGED)

    @override
    def _name_losses(self, totals: Any) -> dict[str, float]:
        return {"total": float(np.sum(totals))}
