"""The test errors of CatBoost, LightGBM and a linear model, with their defaults on one thread."""

import time
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from accuracy_tables import Problem
from sklearn import compose, impute, linear_model, metrics, model_selection
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class Deadline:
    """Ends CatBoost's training after a minute."""

    def __init__(self) -> None:
        self.end = time.process_time() + 60

    def after_iteration(self, _info: object) -> bool:
        return time.process_time() < self.end


class Columns:
    """A problem's inputs, with dates as numbers and each other text as a category or free text."""

    def __init__(self, problem: Problem) -> None:
        table = pd.concat([problem.train, problem.test]).drop(columns=problem.target)
        self.categories: list[str] = []
        self.texts: list[str] = []
        for name in table.select_dtypes(exclude="number"):
            cells = table[name].astype(object).fillna("").astype(str)
            if cells.str.match(r"\d{4}-\d\d-\d\d").all():
                table[name] = (pd.to_datetime(cells) - pd.Timestamp(0)).dt.days
            else:
                table[name] = cells
                is_text = cells.str.count(" ").mean() > 5
                (self.texts if is_text else self.categories).append(str(name))
        self.train, self.test = table[: len(problem.train)], table[len(problem.train) :]


def catboost_model(problem: Problem, x: Columns, y: np.ndarray) -> tuple[Any, Any]:
    kind = catboost.CatBoostRegressor if problem.is_regression else catboost.CatBoostClassifier
    model = kind(thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(
        x.train, y, cat_features=x.categories, text_features=x.texts or None, callbacks=[Deadline()]
    )
    return model, x.test


def lightgbm_model(problem: Problem, x: Columns, y: np.ndarray) -> tuple[Any, Any]:
    """It chooses its length on a fifth of the rows, and is then fitted to all."""
    kind = lightgbm.LGBMRegressor if problem.is_regression else lightgbm.LGBMClassifier
    both = pd.concat([x.train, x.test]).astype(dict.fromkeys(x.categories, "category"))
    for name in x.texts:
        words = TfidfVectorizer(max_features=2000).fit(x.train[name]).transform(both.pop(name))
        both = both.join(pd.DataFrame(words.toarray(), index=both.index).add_prefix(name))
    train, test = both[: len(y)], both[len(y) :]
    fit_x, held_x, fit_y, held_y = model_selection.train_test_split(
        train, y, test_size=0.2, random_state=0, stratify=None if problem.is_regression else y
    )
    settings = {"learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
    first = kind(n_estimators=5000, **settings).fit(
        fit_x,
        fit_y,
        eval_set=[(held_x, held_y)],
        callbacks=[lightgbm.early_stopping(50, True, False)],
    )
    return kind(n_estimators=first.best_iteration_, **settings).fit(train, y), test


def linear_peer(problem: Problem, x: Columns, y: np.ndarray) -> tuple[Any, Any]:
    numbers = make_pipeline(impute.SimpleImputer(strategy="median"), StandardScaler())
    columns = compose.make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), x.categories),
        *[(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), name) for name in x.texts],
        remainder=numbers,
    )
    model = (
        model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": np.logspace(-2, 3, 6)}, cv=3)
        if problem.is_regression
        else linear_model.LogisticRegressionCV(
            Cs=np.logspace(-2, 2, 5), cv=3, max_iter=300, scoring="neg_log_loss"
        )
    )
    return make_pipeline(columns, model).fit(x.train, y), x.test


def peer_errors(problem: Problem) -> dict[str, float]:
    x = Columns(problem)
    y, y_test = problem.train[problem.target].to_numpy(), problem.test[problem.target].to_numpy()
    errors = {}
    peers = {"CatBoost": catboost_model, "LightGBM": lightgbm_model, "linear": linear_peer}
    for name, fit in peers.items():
        model, test = fit(problem, x, y)
        errors[name] = float(
            metrics.root_mean_squared_error(y_test, model.predict(test))
            if problem.is_regression
            else metrics.log_loss(y_test, model.predict_proba(test), labels=np.unique(y))
        )
    return errors
