"""scikit-learn's own checks, and its tools."""

import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from tensorlite import DNNClassifier, DNNRegressor

pytestmark = pytest.mark.filterwarnings("ignore::tensorlite.DataWarning")

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A row of weight 2 is drawn into batches and folds as one row, and a repeated row as two."
    ),
}


@parametrize_with_checks(
    [DNNRegressor(threads=1), DNNClassifier(threads=1)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_cross_validation_in_other_processes(diamonds):
    inputs, price = diamonds.drop(columns="price"), diamonds["price"]
    scores = cross_val_score(DNNRegressor(steps=300, threads=1), inputs, price, cv=2, n_jobs=2)
    assert scores.min() > 0.8


def test_a_search_over_a_pipeline(diamonds):
    pipeline = make_pipeline(StandardScaler(), DNNClassifier(steps=100))
    rates = {"dnnclassifier__learning_rate": [1e-7, 1e-2]}
    search = GridSearchCV(pipeline, rates, cv=2, scoring="neg_log_loss")
    search.fit(diamonds[["carat", "x"]], diamonds["price"] > 3000)
    assert search.best_params_ == {"dnnclassifier__learning_rate": 1e-2}
