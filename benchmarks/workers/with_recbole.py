import sys
from pathlib import Path

from harness import frame_of
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer


def _epochs(x, name, epochs, batch_size, **settings):
    """Only its training loop is timed; ours includes setting up and exporting the network."""
    Path("bench").mkdir(exist_ok=True)
    frame_of(x, "user_id:token", "item_id:token").to_csv("bench/bench.inter", sep="\t", index=False)
    del sys.argv[1:]  # it reads the command line
    options = {
        "data_path": ".",
        "train_batch_size": batch_size,
        "train_neg_sample_args": None,
        "eval_args": {"split": {"RS": [1.0, 0.0, 0.0]}},
    }
    config = Config(name, "bench", config_dict=options | settings)
    train = data_preparation(config, create_dataset(config))[0]
    model = get_model(name)(config, train._dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    return lambda: [trainer._train_epoch(train, epoch) for epoch in range(epochs)], None


def cdae(x, hidden, epochs, batch_size):
    return _epochs(x, "CDAE", epochs, batch_size, embedding_size=hidden, hid_activation="sigmoid")


def mult_vae(x, hidden, latent, epochs, batch_size):
    # Its latent dimension counts the means and the variances.
    return _epochs(
        x, "MultiVAE", epochs, batch_size, mlp_hidden_size=[hidden], latent_dimension=2 * latent
    )
