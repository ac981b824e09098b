"""Published and float64 reference values. These need RECSMITH_DATA; see docs/benchmarks.md."""

import pytest

import recsmith as rs


def near(value):
    return pytest.approx(value, abs=3e-4)


def test_ml_1m_counts(real):
    data = rs.read(real("ml-1m/ratings.dat"), min_rating=4, min_per_user=5, min_per_item=5)
    assert (*data.shape, len(data)) == (6034, 3125, 574_376)


def test_ml_1m_values(real):
    split = rs.split.given(real("ml-1m/train.csv"), real("ml-1m/test.csv"))
    ease = rs.evaluate(rs.EASE(l2=500), split).metrics
    assert [ease[f"{name}@20"] for name in ("ndcg", "recall", "precision", "coverage")] == near(
        [0.3277, 0.2941, 0.2065, 0.3165]
    )
    assert rs.evaluate(rs.Popular(), split).metrics["ndcg@20"] == near(0.1555)
    assert rs.evaluate(rs.PureSVD(factors=20), split).metrics["ndcg@20"] == near(0.2931)


def test_citeulike_a_among_negatives(real):
    train, test, negatives = (
        real(f"citeulike-a/{name}.csv.gz") for name in ("train", "test", "negatives")
    )
    metrics = rs.evaluate(
        rs.EASE(l2=523), rs.split.given(train, test, candidates=negatives)
    ).metrics
    assert [metrics["hit_rate@10"], metrics["ndcg@10"]] == near([0.8806, 0.7197])


@pytest.mark.parametrize(
    ("repeats", "users", "ndcg"), [(False, 1294, 0.0988), (True, 1395, 0.2608)]
)
def test_online_retail(real, repeats, users, ndcg):
    split = rs.split.given(real("online-retail/train.csv.gz"), real("online-retail/test.csv.gz"))
    result = rs.evaluate(rs.EASE(l2=500), split, repeats=repeats)
    assert (result.users, result.metrics["ndcg@10"]) == (users, near(ndcg))


def test_the_raw_export_needs_no_option(real):
    report = rs.read(real("online-retail/raw.csv.gz")).report
    assert (report.rows, report.dropped) == (
        541_909,
        {"with no user": 135_080, "with a quantity of zero or less": 8905},
    )
