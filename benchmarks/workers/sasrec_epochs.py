"""Trains RecTools' SASRec for an epoch for each line of input.

After each it writes its lists, and prints the seconds that all the epochs have taken so far.
"""

import json
import logging
import sys
import time
import warnings

import pandas as pd
from harness import QUIET_TRAINER
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

EPOCH_SECONDS = []  # not in the callback, of which RecTools uses a copy


class Stopwatch(Callback):
    def on_train_epoch_start(self, *_):
        self.started = time.perf_counter()

    def on_train_epoch_end(self, *_):
        EPOCH_SECONDS.append(time.perf_counter() - self.started)


def trainer():
    return Trainer(
        accelerator="cpu", callbacks=[Stopwatch()], enable_model_summary=False, **QUIET_TRAINER
    )


def main(train, users, lists, k, settings):
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    log = pd.read_csv(train).rename(columns={"user": "user_id", "item": "item_id"})
    data = Dataset.construct(log.assign(weight=1, datetime=pd.to_datetime(log["step"], unit="s")))
    model = SASRecModel(**json.loads(settings), get_trainer_func=trainer)
    for _ in sys.stdin:
        model.fit_partial(data, min_epochs=1, max_epochs=1)
        found = model.recommend(pd.read_csv(users)["user"], data, int(k), filter_viewed=True)
        found = found.rename(columns={"user_id": "user", "item_id": "item"})
        found[["user", "item", "rank"]].to_csv(lists, index=False)
        print(sum(EPOCH_SECONDS), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
