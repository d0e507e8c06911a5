import gc
import os
import tempfile

import pytest

# Before PyKEEN is imported, so that no test reads or fills the user's caches.
_HOME = tempfile.TemporaryDirectory(prefix="pykeen_ate_tests_")
os.environ.update(PYKEEN_HOME=f"{_HOME.name}/pykeen", PYKEEN_ATE_HOME=f"{_HOME.name}/pykeen_ate")
# The tensors are tiny, and the test processes run side by side.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def _quick_garbage_collection():
    """PyKEEN collects garbage after every epoch, which would take most of the tests' time."""
    gc.freeze()


@pytest.fixture(scope="session")
def tiny_transformer(tmp_path_factory):
    """The folder of a randomly initialised BERT that knows the toy graph's words."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    from tests.toy import words

    folder = tmp_path_factory.mktemp("bert")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"?@#,.", *words()]
    BertTokenizer(vocab={word: id_ for id_, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return str(folder)
