from harness import K, frame_of, padded
from lenskit import batch, recommend, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import EASEScorer


def _lists(x, results):
    frame = results.to_df()
    return padded(x, frame["user_id"], frame["item_id"], frame["rank"])


def _everyone(x, pipeline):
    return batch.recommend(pipeline, list(range(x.shape[0])), K)


def ease(x, l2, judged=True):
    data = from_interactions_df(frame_of(x, "user_id", "item_id"))

    def fit():
        pipeline = topn_pipeline(EASEScorer(regularization=l2))
        pipeline.train(data)
        return pipeline

    return fit, (lambda pipeline: _lists(x, _everyone(x, pipeline))) if judged else None


def top_ease(x, l2):
    pipeline = ease(x, l2)[0]()
    return lambda: _everyone(x, pipeline), lambda results: _lists(x, results)


def one_user(x, l2, users):
    pipeline = ease(x, l2)[0]()
    return lambda: [recommend(pipeline, user, 10) for user in range(users)], None
