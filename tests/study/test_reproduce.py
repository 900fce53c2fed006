import pytest

from hitstream import HitstreamError, LogOptions, Protocol, evaluate
from tests.study.support import small_file, small_frame


def test_the_experiment_tunes_shares_settings_and_reports(tmp_path, command):
    file, out = small_file(tmp_path, 1200), tmp_path / "out"
    summary = command("reproduce", file, "--out", out, "--json")
    settings = {name: model["settings"] for name, model in summary["models"].items()}
    assert list(settings) == ["raisgd", "cora", "ifm-no-context", "ifm", "ipitf"]
    assert settings["raisgd"].items() < settings["cora"].items()
    assert settings["ifm-no-context"] == settings["ifm"] | {"context": False}
    assert summary["models"]["ifm-no-context"]["mrr"] != summary["models"]["ifm"]["mrr"]
    experiment = summary["experiment"]
    assert {name: (t["tuning_events"], t["settings"]) for name, t in experiment["tuning"].items()} == {
        name: (300, settings[name]) for name in ("cora", "ifm", "ipitf")
    }
    assert {name: list(noise) for name, noise in experiment["noise"].items()} == {
        "cora": ["attributes"],
        "ifm": ["context"],
        "ipitf": ["context"],
    }
    assert summary["protocol"]["ties"] == "in-order"
    assert summary["leaks"] == ["item_category"]

    ipitf, options = summary["models"]["ipitf"], LogOptions(context=["item_category"])
    again = evaluate(
        file, [ipitf["spec"]], protocol=Protocol(score="known-context", ties="in-order"), options=options
    )
    assert again.summary()["models"]["ipitf"]["hits"] == ipitf["hits"]
    assert all((out / f"tables/{name}.csv").exists() for name in ("tuning", "noise", "leaks"))


def test_a_missing_third_dimension_is_refused_with_the_way_out(tmp_path, command):
    with pytest.raises(HitstreamError, match="Did you mean 'ctx_occasion'"):
        command("reproduce", small_file(tmp_path), "--column", "occasion")
    small_frame().select("user", "item", "timestamp").write_csv(tmp_path / "bare.csv")
    with pytest.raises(HitstreamError, match="--context weekday"):
        command("reproduce", tmp_path / "bare.csv")
