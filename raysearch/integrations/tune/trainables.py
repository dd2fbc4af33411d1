"""The five built-in models as Trainables for Ray Tune."""

from raysearch.integrations.tune.table_trainable import TableTrainable


class XGBoostTrainable(TableTrainable):
    """XGBoost, cross-validated on a table, as a Ray Tune Trainable.

    It reports every metric after each fold.
    For regression, the default space has `learning_rate`, `n_estimators`, `max_depth`,
    `subsample`, `colsample_bytree`, `reg_alpha` and `log_target`.

    Parameters
    ----------
    data : DataFrame, path or URI
        The table, read once per actor. Pass all these parameters with `tune.with_parameters`.
    target : str
        The column to predict.
    **options
        As in `raysearch.fit`: `drop`, `keep`, `categories`, `group`, `order_by`, `preparation`,
        `weight`, `task`, `metric`, `folds`, `seed`, `sheet`, `encoding`, `decimal`, `dates` and
        `header`.

    Examples
    --------
    >>> from ray import tune
    >>> table = {"data": "example:nuclear", "target": "cost"}
    >>> tuner = tune.Tuner(
    ...     tune.with_parameters(XGBoostTrainable, **table),
    ...     param_space=XGBoostTrainable.get_default_space(**table),
    ...     tune_config=tune.TuneConfig(metric="mape", mode="min", num_samples=20),
    ... )  # doctest: +SKIP
    >>> config = {"max_depth": 3}  # or tuner.fit().get_best_result()
    >>> XGBoostTrainable.fit_model(config, **table).predict("example:nuclear").shape
    (32,)
    """

    model_name = "xgboost"


class RandomForestTrainable(TableTrainable):
    """A random forest, cross-validated on a table, as a Ray Tune Trainable.

    It reports every metric after each fold. Where out-of-bag predictions replace the
    folds, as in a run, the first iteration does all the work.
    For regression, the default space has `n_estimators`, `max_depth`, `min_samples_leaf`,
    `max_features` and `log_target`.

    Parameters
    ----------
    data : DataFrame, path or URI
        The table, read once per actor. Pass all these parameters with `tune.with_parameters`.
    target : str
        The column to predict.
    **options
        As in `raysearch.fit`: `drop`, `keep`, `categories`, `group`, `order_by`, `preparation`,
        `weight`, `task`, `metric`, `folds`, `seed`, `sheet`, `encoding`, `decimal`, `dates` and
        `header`.

    Examples
    --------
    >>> from ray import tune
    >>> table = {"data": "example:nuclear", "target": "cost"}
    >>> tuner = tune.Tuner(
    ...     tune.with_parameters(RandomForestTrainable, **table),
    ...     param_space=RandomForestTrainable.get_default_space(**table),
    ...     tune_config=tune.TuneConfig(metric="mape", mode="min", num_samples=20),
    ... )  # doctest: +SKIP
    >>> config = {"n_estimators": 50}  # or tuner.fit().get_best_result()
    >>> RandomForestTrainable.fit_model(config, **table).predict("example:nuclear").shape
    (32,)
    """

    model_name = "forest"


class SVRTrainable(TableTrainable):
    """A support vector machine, cross-validated on a table, as a Ray Tune Trainable.

    It reports every metric after each fold.
    For regression, the default space has `C`, `gamma`, `epsilon`, `log_target` and `log_inputs`.

    Parameters
    ----------
    data : DataFrame, path or URI
        The table, read once per actor. Pass all these parameters with `tune.with_parameters`.
    target : str
        The column to predict.
    **options
        As in `raysearch.fit`: `drop`, `keep`, `categories`, `group`, `order_by`, `preparation`,
        `weight`, `task`, `metric`, `folds`, `seed`, `sheet`, `encoding`, `decimal`, `dates` and
        `header`.

    Examples
    --------
    >>> from ray import tune
    >>> table = {"data": "example:nuclear", "target": "cost"}
    >>> tuner = tune.Tuner(
    ...     tune.with_parameters(SVRTrainable, **table),
    ...     param_space=SVRTrainable.get_default_space(**table),
    ...     tune_config=tune.TuneConfig(metric="mape", mode="min", num_samples=20),
    ... )  # doctest: +SKIP
    >>> config = {"C": 10}  # or tuner.fit().get_best_result()
    >>> SVRTrainable.fit_model(config, **table).predict("example:nuclear").shape
    (32,)
    """

    model_name = "svr"


class LSSVMTrainable(TableTrainable):
    """The least-squares SVM, cross-validated on a table, as a Ray Tune Trainable.

    It reports every metric after each fold. Where all folds have a closed form, as in a
    run, the first iteration does all the work.
    For regression, the default space has `C`, `sigma`, `log_target` and `log_inputs`.

    Parameters
    ----------
    data : DataFrame, path or URI
        The table, read once per actor. Pass all these parameters with `tune.with_parameters`.
    target : str
        The column to predict.
    **options
        As in `raysearch.fit`: `drop`, `keep`, `categories`, `group`, `order_by`, `preparation`,
        `weight`, `task`, `metric`, `folds`, `seed`, `sheet`, `encoding`, `decimal`, `dates` and
        `header`.

    Examples
    --------
    >>> from ray import tune
    >>> table = {"data": "example:nuclear", "target": "cost"}
    >>> tuner = tune.Tuner(
    ...     tune.with_parameters(LSSVMTrainable, **table),
    ...     param_space=LSSVMTrainable.get_default_space(**table),
    ...     tune_config=tune.TuneConfig(metric="mape", mode="min", num_samples=20),
    ... )  # doctest: +SKIP
    >>> config = {"C": 10}  # or tuner.fit().get_best_result()
    >>> LSSVMTrainable.fit_model(config, **table).predict("example:nuclear").shape
    (32,)
    """

    model_name = "lssvm"


class BPNetTrainable(TableTrainable):
    """A back-propagation network, cross-validated on a table, as a Ray Tune Trainable.

    It reports every metric after each fold.
    For regression, the default space has `hidden`, `decay`, `log_target` and `log_inputs`.

    Parameters
    ----------
    data : DataFrame, path or URI
        The table, read once per actor. Pass all these parameters with `tune.with_parameters`.
    target : str
        The column to predict.
    **options
        As in `raysearch.fit`: `drop`, `keep`, `categories`, `group`, `order_by`, `preparation`,
        `weight`, `task`, `metric`, `folds`, `seed`, `sheet`, `encoding`, `decimal`, `dates` and
        `header`.

    Examples
    --------
    >>> from ray import tune
    >>> table = {"data": "example:nuclear", "target": "cost"}
    >>> tuner = tune.Tuner(
    ...     tune.with_parameters(BPNetTrainable, **table),
    ...     param_space=BPNetTrainable.get_default_space(**table),
    ...     tune_config=tune.TuneConfig(metric="mape", mode="min", num_samples=20),
    ... )  # doctest: +SKIP
    >>> config = {"hidden": 3}  # or tuner.fit().get_best_result()
    >>> BPNetTrainable.fit_model(config, **table).predict("example:nuclear").shape
    (32,)
    """

    model_name = "bpnet"
