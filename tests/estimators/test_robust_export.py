import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from tests.samples import LOSSES, estimator, sample


@pytest.mark.parametrize("loss", LOSSES)
def test_an_export_predicts_the_same_checks_columns_and_holds_no_row(loss):
    X, y = sample(loss, rows=3000)
    X = pd.DataFrame(X, columns=list("abcd"))
    model = estimator(loss).fit(X, y, np.arange(3000) % 3)
    saved = pickle.dumps(model.export())
    served = pickle.loads(saved)
    assert len(saved) < 2000
    assert np.array_equal(served.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="feature names"):
        served.predict(X[list("dcba")])
    model.export().coef_[...] = 0
    model.certificate_.verify(X, y)
    assert model.coef_.all()


def test_only_a_fitted_model_is_exported():
    with pytest.raises(NotFittedError):
        estimator("squared").export()
