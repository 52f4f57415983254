import re

import numpy as np

import recco


def test_demo_does_the_whole_job_and_labels_its_data(run, tmp_path, monkeypatch):
    monkeypatch.setattr("recco.cli.demo.N_USERS", 600)
    monkeypatch.setattr("recco.cli.demo.N_FILMS", 120)
    monkeypatch.setattr("recco.cli.demo.MODELS", ("bias", "bregman", "layered", "trending"))
    status, out, _ = run("demo", "--out", tmp_path / "new")
    assert status == 0
    assert out.startswith("Simulated data")

    errors = out.split("Rating errors")[1].split("\n\n")[0].splitlines()[3:]
    rmse = {line.split()[0]: float(line.split()[3]) for line in errors}
    assert rmse["layered"] < min(rmse["bias"], rmse["bregman"])
    launches = np.array(re.findall(r"\(2025\).* (\d\.\d\d) +(\d\.\d\d)$", out, re.M), float)
    of_audiences, of_everybody = launches.mean(axis=0)
    assert len(launches) == 5
    assert of_audiences > of_everybody
    # The users' cluster accuracy. Chance gives 0.2. With some 24 ratings a user, giving each the
    # group whose true mean ratings fit theirs best reaches 0.92.
    assert float(re.search(r"^users .* (\S+) +\S+$", out, re.M)[1]) > 0.8

    files = {path.stem.removeprefix("simulated-"): path for path in (tmp_path / "new").iterdir()}
    assert "simulated" in files["report"].read_text().lower()
    ratings = recco.read_ratings(files["ratings"], items=files["titles"])
    assert ratings.has_dates
    assert ratings.item_attributes.kinds["genres"] == "tags"
    assert not set(recco.read_attributes(files["upcoming"], "item").ids) & set(ratings.item_ids)
