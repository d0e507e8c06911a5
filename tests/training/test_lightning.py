import json
import os
import subprocess
import sys

import pytest
import torch
from pykeen.datasets import Nations

import pykeen_ate

ATE = {"random_seed": 0, "base_epochs": 1, "embedding_dim": 4, "word_vectors": None, "hidden_dim": 4, "alpha": 0.5}
SCRIPT = """
import json
import sys
import torch
from pytorch_lightning import Trainer
from pykeen_ate.training.lightning import SharedNegativesLitModule

class Recording(SharedNegativesLitModule):
    seen, losses = [], []

    def training_step(self, batch, batch_idx):
        self.seen.append(batch)
        self.losses.append(loss := super().training_step(batch, batch_idx))
        return loss

module = Recording(
    dataset="Nations", dataset_kwargs={"create_inverse_triples": True}, model="FastTransE",
    model_kwargs={"random_seed": 0, "loss": "SampledSoftmax"}, optimizer="AdagradAdam", learning_rate=0.1,
    batch_size=256, num_negatives=8,
)
trainer = Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False, enable_checkpointing=False
)
trainer.fit(module)
record = {
    "positives": torch.cat([batch.positives for batch in module.seen]),
    "negatives": torch.cat([batch.negatives for batch in module.seen]),
    "losses": torch.stack(module.losses).detach(),
    "entities": module.model.entity_representations[0]().detach(),
}

staged = SharedNegativesLitModule(
    dataset="Nations", model="ATE", model_kwargs=json.loads(sys.argv[2]), optimizer="SGD", learning_rate=0.0
)
trainer = Trainer(
    accelerator="cpu", devices=2, strategy="ddp_find_unused_parameters_true", max_steps=1, limit_val_batches=0,
    logger=False, enable_checkpointing=False,
)
trainer.fit(staged)
record["base"] = staged.model.base.entity_representations[0]().detach()
torch.save(record, f"{sys.argv[1]}/{trainer.global_rank}.pt")
trainer.strategy.barrier()
"""


def test_two_processes_share_the_data_and_agree_on_the_weights(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, tmp_path / "train.py", tmp_path, json.dumps(ATE)]
    subprocess.run(command, check=True, timeout=300, env=os.environ | loopback)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))

    assert len(first["positives"]) == len(second["positives"]) == 1592
    assert len(torch.cat([first["positives"], second["positives"]]).unique(dim=0)) == 2 * 1592
    assert not first["negatives"].equal(second["negatives"])
    assert first["entities"].equal(second["entities"])
    torch.testing.assert_close(first["entities"].norm(dim=1), torch.ones(14))
    assert first["losses"][-1] < first["losses"][0]

    alone = pykeen_ate.ATE(triples_factory=Nations().training, **ATE)
    alone.fit()
    assert first["base"].equal(second["base"])
    torch.testing.assert_close(first["base"], alone.base.entity_representations[0]())


def test_matrices_have_their_own_rate():
    from pytorch_lightning import Trainer

    from pykeen_ate.training.lightning import SharedNegativesLitModule

    module = SharedNegativesLitModule(
        dataset="Nations",
        model="FastTransR",
        model_kwargs={"embedding_dim": 4, "relation_dim": 4, "relation_projection_initializer": "identity"},
        optimizer="AdagradAdam",
        optimizer_kwargs={"matrix_lr": 0.003},
        learning_rate=0.1,
    )
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(accelerator="cpu", max_steps=1, limit_val_batches=0, **quiet).fit(module)
    moved = (module.model.relation_representations[1]() - torch.eye(4)).abs().max()
    assert moved.item() == pytest.approx(0.003, abs=1e-5)
