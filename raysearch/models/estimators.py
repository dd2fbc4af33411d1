"""The LS-SVM, BP net and AdaBoost.RT models as scikit-learn regressors."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from raysearch.errors import InputError, make_unknown_name_error
from raysearch.models.adaboost import AdaBoostRT
from raysearch.models.base import Dataset
from raysearch.models.bpnet import BPNet
from raysearch.models.lssvm import fit_lssvm
from raysearch.models.solvers.kernels import KERNELS, predict_kernel_model


class _Regressor(RegressorMixin, BaseEstimator):
    def _build_dataset(self, x: ArrayLike, y: ArrayLike) -> Dataset:
        inputs, target = validate_data(self, x, y, y_numeric=True, dtype=np.float64)
        return Dataset(inputs, target.astype(float), np.arange(inputs.shape[1]))

    def _validate_inputs(self, x: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, x, reset=False, dtype=np.float64)


class LSSVMRegressor(_Regressor):
    """Least-squares support vector regression. Scale the inputs first.

    Parameters
    ----------
    C : float
        The weight of the squared errors against smoothness.
    sigma : float, or one per feature
        The kernel's length scale: the RBF kernel is exp(-‖x - x'‖² / 2σ²).
    linear : float, or one per feature
        The weight of a linear kernel added to it, which extrapolates linear trends.
    kernel : {"rbf", "matern52", "matern32", "matern12"}
        The nonlinear kernel.

    Attributes
    ----------
    dual_coef_ : α, one per training row (per landmark above 2,500 rows).
    intercept_ : the bias b.

    Examples
    --------
    >>> from raysearch import LSSVMRegressor
    >>> model = LSSVMRegressor(C=10, sigma=1).fit([[0], [1], [2], [3]], [1, 3, 2, 5])
    >>> model.predict([[1.5]]).round(2)
    array([2.44])
    """

    def __init__(
        self, C: float = 1.0, sigma: Any = 1.0, *, linear: Any = 0.0, kernel: str = "rbf"
    ) -> None:
        self.C = C
        self.sigma = sigma
        self.linear = linear
        self.kernel = kernel

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        dataset = self._build_dataset(X, y)
        check_scalar(self.C, "C", Real, min_val=0, include_boundaries="neither")
        if self.kernel not in KERNELS:
            raise make_unknown_name_error("kernel", self.kernel, KERNELS)
        sigma, linear = np.asarray(self.sigma, float), np.asarray(self.linear, float)
        for name, values, valid in (("sigma", sigma, sigma > 0), ("linear", linear, linear >= 0)):
            if values.shape not in ((), dataset.feature_indices.shape) or not valid.all():
                raise InputError(f"{name} takes a positive number, or one per feature: {values}.")
        weights = np.ones(len(dataset.y_scaled))
        if sample_weight is not None:
            weights = np.asarray(sample_weight, float)
            if weights.shape != dataset.y_scaled.shape or not weights.any():
                raise InputError(
                    "sample_weight takes one weight per row, not all zero: "
                    f"got shape {weights.shape} for {len(dataset.y_scaled)} rows."
                )
            check_non_negative(weights, "sample_weight")
        weighted = dataset.select_rows(np.flatnonzero(weights))
        self.state_ = fit_lssvm(
            weighted.x, weighted.y_scaled, self.C * weights[weights > 0], sigma, linear, self.kernel
        )
        self.dual_coef_, self.intercept_ = self.state_["alpha"], float(self.state_["bias"])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        inputs = self._validate_inputs(X)
        return predict_kernel_model(self.state_, inputs)


class BPRegressor(_Regressor):
    """One tanh hidden layer, trained by Levenberg-Marquardt on data that it scales to [-1, 1].

    Parameters
    ----------
    hidden : int
        The number of hidden units.
    decay : float
        The penalty on the squared weights.
    epochs, goal, tolerance : int, float, float
        Training stops after `epochs`, at a scaled MSE of `goal`, or when two epochs in a row
        gain less than `tolerance` of the loss.
    init : str or None
        A searcher that finds the starting weights ("ga" for GA-BP, "pso" for PSO-BP).
    init_iterations : int
        The number of iterations of the `init` searcher.
    init_constants : dict or None
        The constants of the `init` searcher, such as {"population": 30}.
    random_state : int, RandomState or None
        Seeds the initial weights.

    Examples
    --------
    >>> from raysearch import BPRegressor
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 4, 9]
    >>> BPRegressor(hidden=3, goal=1e-4).fit(X, y).score(X, y) > 0.99
    True
    """

    def __init__(
        self,
        hidden: int = 6,
        *,
        decay: float = 0.0,
        epochs: int = 100,
        goal: float = 0.01,
        tolerance: float = 0.0,
        init: str | None = None,
        init_iterations: int = 50,
        init_constants: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.decay = decay
        self.epochs = epochs
        self.goal = goal
        self.tolerance = tolerance
        self.init = init
        self.init_iterations = init_iterations
        self.init_constants = init_constants
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        dataset = self._build_dataset(X, y)
        for name in ("hidden", "epochs", "init_iterations"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("decay", "goal", "tolerance"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        seed = check_random_state(self.random_state).randint(2**31)
        self.state_ = BPNet().fit(dataset, self.get_params(), seed)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        inputs = self._validate_inputs(X)
        return BPNet().predict(self.state_, inputs)


class AdaBoostRTRegressor(_Regressor):
    """AdaBoost.RT over LS-SVMs, each with its own C and σ. Scale the inputs first.

    Parameters
    ----------
    threshold : float
        A prediction is incorrect if its relative error exceeds this. No target may be zero.
    rounds : int
        The maximum number of learners.

    Attributes
    ----------
    estimator_params_ : each learner's C and sigma.
    estimator_errors_, estimator_weights_ : each learner's error rate and vote.

    Examples
    --------
    >>> from raysearch import AdaBoostRTRegressor
    >>> X, y = [[0], [1], [2], [3], [4]], [10, 12, 14, 16, 18]
    >>> AdaBoostRTRegressor(threshold=0.05).fit(X, y).predict([[2.5]]).round()
    array([15.])
    """

    def __init__(self, threshold: float = 0.05, *, rounds: int = 10) -> None:
        self.threshold = threshold
        self.rounds = rounds

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        dataset = self._build_dataset(X, y)
        check_scalar(
            self.threshold, "threshold", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        check_scalar(self.rounds, "rounds", Integral, min_val=1)
        state = self.state_ = AdaBoostRT().fit(dataset, self.get_params(), seed=0)
        learner_params = zip(state["round_C"].tolist(), state["round_sigma"].tolist(), strict=True)
        self.estimator_params_ = [{"C": c, "sigma": sigma} for c, sigma in learner_params]
        self.estimator_errors_ = state["round_error_rate"]
        self.estimator_weights_ = state["round_vote"]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        inputs = self._validate_inputs(X)
        return AdaBoostRT().predict(self.state_, inputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True  # the nearest tag to "never zero"
        return tags
