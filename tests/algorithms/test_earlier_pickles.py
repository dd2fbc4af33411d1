import pickle

from raysearch import Search


def test_search_unpickles_with_earlier_attribute_names():
    search = Search({"x": [0, 1]}, first=[{"x": 1}], pruner="surrogate", max_steps=3, seed=0)
    candidate = search.ask()
    vars(search)["_given_params"] = vars(search).pop("_exact_params")
    vars(search._pruner)["_leaders"] = vars(search._pruner).pop("_pending_front")
    restored = pickle.loads(pickle.dumps(search))
    restored.report(candidate, 1, 0.5)
    restored.tell(candidate, 0.5)
    assert restored.best_params == {"x": 1}
