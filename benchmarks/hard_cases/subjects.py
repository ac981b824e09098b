"""Each library through its public interface, with no guard of ours around it.

A peer fits EASE, or item KNN if it has none; given a seed, it fits a model that draws by chance.
"""

import pickle
import sys
import tempfile
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from formulas import FACTORS, L2


class Subject:
    """`recommend(user, k, among=None)` gives pairs of an item and its score."""

    formula = "ease"

    def fit(self, log, seed=None):
        fitted = copy(self)
        fitted.train(log, seed)
        return fitted

    def save(self, path):
        path.write_bytes(pickle.dumps(self.model))

    def load(self, path):
        return pickle.loads(path.read_bytes())


class Recsmith(Subject):
    def __init__(self, name):
        import recsmith as rs

        self.formula, self.kind = name, rs.MODELS[name]()
        self.kind.require_extras()
        special = {"ease": {"l2": L2}, "pure-svd": {"factors": FACTORS}}.get(name, {})
        brief = {"epochs": 1} if self.kind.settings.get("epochs", 0) is None else {}
        self.kind = replace(self.kind, **special, **brief)

    def train(self, log, seed):
        import recsmith as rs

        options = {"weight_col": "weight"} if "weight" in log else {}
        if self.kind.name == "content-knn":
            items = log["item"].dropna().drop_duplicates()
            options["items"] = {
                "item": items,
                "shelf": "s" + items.str[:2],
                "row": "r" + items.str[-1],
            }
        self.model = rs.fit(self.kind, rs.read(log, **options), repeats=False, seed=seed or 0)

    def recommend(self, user, k, among=None):
        return _pairs(self.model.recommend([user], k=int(k), candidates=among), "item")

    def save(self, path):
        self.model.save(path)

    def load(self, path):
        import recsmith as rs

        return rs.load(path)


class Irspack(Subject):
    def train(self, log, seed):
        import irspack

        weights = "weight" if "weight" in log else None
        x, users, items = irspack.df_to_sparse(log, "user", "item", rating_column=weights)
        self.mapper = irspack.IDMapper(list(users), list(items))
        if seed is None:
            self.model = irspack.DenseSLIMRecommender(x, reg=L2).learn()
        else:
            self.model = irspack.IALSRecommender(x, FACTORS, random_seed=seed).learn()

    def recommend(self, user, k, among=None):
        return self.mapper.recommend_for_known_user_id(self.model, user, k, allowed_item_ids=among)


class Implicit(Subject):
    """It takes positions, so IDs are coded by pandas, and an unknown one is the next position."""

    formula = "item-knn"

    def train(self, log, seed):
        from implicit.als import AlternatingLeastSquares
        from implicit.nearest_neighbours import CosineRecommender

        (rows, self.users), (columns, self.items) = map(pd.factorize, (log["user"], log["item"]))
        self.x = scipy.sparse.csr_matrix((log.get("weight", np.ones(len(log))), (rows, columns)))
        self.model = (
            CosineRecommender(100)
            if seed is None
            else AlternatingLeastSquares(FACTORS, random_state=seed)
        )
        self.model.fit(self.x, show_progress=False)

    def recommend(self, user, k, among=None):
        if user not in self.users:
            raise NotImplementedError  # the caller has to bring a history
        row, listed = self.users.get_loc(user), None
        if among is not None:
            listed = self.items.get_indexer(among) % (len(self.items) + 1)
        items, scores = self.model.recommend(row, self.x[row], k, items=listed)
        return list(zip(self.items[items], scores, strict=True))

    def save(self, path):
        self.model.save(str(path))

    def load(self, path):
        from implicit.nearest_neighbours import CosineRecommender

        return CosineRecommender.load(str(path))


class Lenskit(Subject):
    def train(self, log, seed):
        from lenskit import topn_pipeline
        from lenskit.als import ImplicitMFScorer
        from lenskit.data import from_interactions_df
        from lenskit.knn import EASEScorer
        from lenskit.training import TrainingOptions

        names = {"user": "user_id", "item": "item_id", "weight": "rating"}
        scorer = (
            EASEScorer(regularization=L2) if seed is None else ImplicitMFScorer(features=FACTORS)
        )
        self.model = topn_pipeline(scorer)
        self.model.train(from_interactions_df(log.rename(columns=names)), TrainingOptions(rng=seed))

    def recommend(self, user, k, among=None):
        from lenskit import recommend
        from lenskit.data import ItemList

        listed = recommend(self.model, user, int(k), among and ItemList(among))
        return list(zip(listed.ids(), listed.scores(), strict=True)) if len(listed) else []


class Rectools(Subject):
    def train(self, log, seed):
        from implicit.als import AlternatingLeastSquares
        from rectools.dataset import Dataset
        from rectools.models import EASEModel, ImplicitALSWrapperModel

        frame = log.rename(columns={"user": "user_id", "item": "item_id"})
        self.data = Dataset.construct(frame.assign(weight=log.get("weight", 1), datetime=0))
        if seed is None:
            self.model = EASEModel(regularization=L2)
        else:
            self.model = ImplicitALSWrapperModel(
                AlternatingLeastSquares(FACTORS, random_state=seed)
            )
        self.model.fit(self.data)

    def recommend(self, user, k, among=None):
        listed = self.model.recommend([user], self.data, k, True, items_to_recommend=among)
        return _pairs(listed, "item_id")

    def save(self, path):
        self.model.save(path)

    def load(self, path):
        from rectools.models import EASEModel

        return EASEModel.load(path)


class Cornac(Subject):
    """Its lists have no scores, so those come from `score`."""

    def train(self, log, seed):
        from cornac.data import Dataset
        from cornac.models import BPR, EASE

        rows = log.assign(weight=log.get("weight", 1.0)).itertuples(index=False)
        self.data = Dataset.from_uir(list(rows))
        model = (
            EASE("EASE", lamb=L2, posB=False, verbose=False)
            if seed is None
            else BPR(k=FACTORS, seed=seed)
        )
        self.model = model.fit(self.data)

    def recommend(self, user, k, among=None):
        if among is not None:
            raise NotImplementedError  # by ID, it takes no items
        items = self.model.recommend(user, k, remove_seen=True, train_set=self.data)
        scores = np.ravel(self.model.score(self.data.uid_map[user]))
        return [(item, scores[self.data.iid_map[item]]) for item in items]

    def save(self, path):
        self.model.save(str(path))

    def load(self, path):
        from cornac.models import EASE

        return EASE.load(str(path / "EASE"))


class Recbole(Subject):
    def train(self, log, seed):
        from recbole.config import Config
        from recbole.data import create_dataset, data_preparation
        from recbole.utils import get_model, get_trainer, init_seed

        del sys.argv[1:]  # it reads the command line
        names = {"user": "user_id:token", "item": "item_id:token", "weight": "rating:float"}
        name = "EASE" if seed is None else "BPR"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "log").mkdir()
            log.rename(columns=names).to_csv(f"{folder}/log/log.inter", sep="\t", index=False)
            options = {
                "data_path": folder,
                "checkpoint_dir": folder,
                "load_col": None,
                "reg_weight": L2,
                "epochs": 2,
                "eval_args": {"split": {"RS": [1.0, 0.0, 0.0]}},
                **({"train_neg_sample_args": None} if seed is None else {}),
            }
            config = Config(name, "log", config_dict=options)
            init_seed(seed or 0, True)
            self.data = create_dataset(config)
            train, _, self.test = data_preparation(config, self.data)
            self.model = get_model(name)(config, train._dataset)
            if seed is not None:
                get_trainer(config["MODEL_TYPE"], name)(config, self.model).fit(train, saved=False)
        self.test.uid2history_item = np.empty(self.data.user_num, object)
        for user, items in enumerate(train._dataset.inter_matrix("csr")):
            self.test.uid2history_item[user] = _tensor(items.indices)

    def recommend(self, user, k, among=None):
        from recbole.utils.case_study import full_sort_topk

        if among is not None:
            raise NotImplementedError  # its lists are of the whole catalogue
        users = self.data.token2id(self.data.uid_field, [user])
        scores, items = full_sort_topk(users, self.model, self.test, k)
        return list(
            zip(
                self.data.id2token(self.data.iid_field, items[0].numpy()),
                scores[0].tolist(),
                strict=True,
            )
        )

    def save(self, path):
        import torch

        torch.save(self.model.other_parameter(), path)

    def load(self, path):
        import torch

        return torch.load(path, weights_only=False)


def _tensor(positions):
    import torch

    return torch.tensor(positions, dtype=torch.int64)


def _pairs(frame, item):
    return list(zip(frame[item], frame["score"], strict=True))


PEERS = {
    kind.__name__.lower(): kind for kind in (Irspack, Implicit, Lenskit, Rectools, Cornac, Recbole)
}
