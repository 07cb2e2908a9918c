"""Fill the cache of compiled kernels, by fitting and asking every algorithm on a tiny made-up sample.

Run it before tests on several workers, which would otherwise all compile the same kernels at once.
"""

import alsoliked as al
from alsoliked.algorithms.algorithm import algorithm_classes
from alsoliked.testing.samples import catalogue, ratings

if __name__ == "__main__":
    for name in algorithm_classes():
        model = al.fit(ratings(), "two-stage:lists=100" if name == "two-stage" else name, items=catalogue())
        model.recommend(1, explain=True)
        model.recommend_all()
        model.similar_items(1)
        if model.algorithm.predicts_ratings:
            model.predict(1, 2)
