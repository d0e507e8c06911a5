import os
import subprocess
import sys

import torch

SCRIPT = """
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
torch.save(record, f"{sys.argv[1]}/{trainer.global_rank}.pt")
trainer.strategy.barrier()
"""


def test_two_processes_share_the_data_and_agree_on_the_weights(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, tmp_path / "train.py", tmp_path]
    subprocess.run(command, check=True, timeout=300, env=os.environ | loopback)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))

    assert len(first["positives"]) == len(second["positives"]) == 1592
    assert len(torch.cat([first["positives"], second["positives"]]).unique(dim=0)) == 2 * 1592
    assert not first["negatives"].equal(second["negatives"])
    assert first["entities"].equal(second["entities"])
    torch.testing.assert_close(first["entities"].norm(dim=1), torch.ones(14))
    assert first["losses"][-1] < first["losses"][0]
