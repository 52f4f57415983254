import pytest

import recco


@pytest.fixture(scope="module")
def two_workers():
    """A Dask cluster within this process, which starts at once."""
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=2, host="127.0.0.1", protocol="tcp", **options) as client:
        yield client


@pytest.fixture(scope="session")
def service():
    """A log with dates, in no order, and tables in which some ids have no rating."""
    simulated = recco.datasets.simulate_service(300, 100)
    log = simulated.ratings.to_frame().sample(frac=1, random_state=0, ignore_index=True)
    means = log.groupby("user")["rating"].mean()
    users = means.gt(means.median()).map({True: "gold", False: "free"}).rename("plan").reset_index()
    users.loc[len(users)] = "zed", "gold"
    items = simulated.catalogue.astype({"item": str})
    return log[log["item"] != items["item"].iloc[-1]], {"users": users.iloc[5:], "items": items}
