"""Features for a linear classifier, with gamma chosen by search. Saves features.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from kcpca import KCKPCA, plot

X, ring = make_circles(2000, factor=0.5, noise=0.12, random_state=0)
y = np.where(ring ^ (X[:, 0] > 0), "A", "B")  # half of each ring
train, test, y_train, y_test = train_test_split(X, y, random_state=0)

scales = np.logspace(-1, 2, 7)
pipeline = make_pipeline(KCKPCA(20, random_state=0), LogisticRegression())
search = GridSearchCV(pipeline, {"kckpca__gamma_scale": scales}, cv=3).fit(train, y_train)
features, classifier = search.best_estimator_[0], search.best_estimator_[-1]
plain = LogisticRegression().fit(train, y_train)
print(f"gamma_scale {features.gamma_scale:.2g}: {100 * search.score(test, y_test):.1f} % right")
print(f"without the features: {100 * plain.score(test, y_test):.1f} % right")

best, second = np.argsort(-np.abs(classifier.coef_[0]))[:2]
figure, axes = plt.subplots(2, 2, figsize=(9, 6.6), layout="constrained")
plot.embedding(test, y_test, ax=axes[0, 0]).ax_.set(xlabel="column 1", ylabel="column 2")
axes[0, 1].semilogx(scales, 100 * (1 - search.cv_results_["mean_test_score"]), "ko-")
axes[0, 1].set(xlabel="gamma_scale", ylabel="error in cross-validation (%)", ylim=0)
plot.embedding(features.transform(test), y_test, components=(best, second), ax=axes[1, 0])
plot.contours(features, test, best, ax=axes[1, 1])
figure.savefig("features.png", dpi=80)
