"""Rules and prices picked in the report, in a browser. Any request or console error fails a test."""

import json
import random

import numpy as np
import pytest
from support.reports import MODELS, assert_decides_as_shown, assert_shows_at, counts, drag, type_in

import oddsmith as od
from oddsmith.api.scores import labelled_of


def test_prices_go_to_the_cheapest_threshold_and_are_read_with_care(opened):
    model, page = opened("guaranteed")
    best = model.decide("cost fn=10 fp=1")
    type_in(page, "10", "[data-price=fn]")
    assert_decides_as_shown(page, best, model)
    assert counts(page, "validation", ["cost"]) == (best.choice.cost,)
    assert "by the rule “cost fn=10 fp=1”, on the validation rows" in page.text("#why")
    drag(page, 0.5, 0.6)
    page.click("#cheapest")
    assert_decides_as_shown(page, best, model)
    for text, price in (("1,5", "1.5"), ("1,500", "1500")):
        type_in(page, text, "[data-price=fn]")
        assert page.text("#price-remark") == f"{text} is read as {price}."
        assert_decides_as_shown(page, model.decide(f"cost fn={price} fp=1"), model)
    type_in(page, "200-", "[data-price=fn]")
    assert "“200-” is not a number" in page.text("#price-remark")
    page.fill("[data-price=fn]", "0")
    page.fill("[data-price=fp]", "0")
    assert "no mistake is worse" in page.text("#remark")


def test_a_limit_is_typed_and_another_event_rate_restates_the_figures(opened):
    model, page = opened("guaranteed")
    page.fill("#rule", "precision")
    type_in(page, "12,5", "[data-limit=precision]")
    type_in(page, "5", "#prevalence")
    best = model.decide("precision >= 0.125", prevalence=0.05).choice
    for split in model.parts:
        assert_shows_at(page, split, model.scores(split), best, prevalence=0.05)


def random_rules(generator, is_round):
    """Pairs of settings for the page's fields, and the same as a rule's text."""
    for _ in range(4):
        limits = {
            measure: generator.randint(low, high) / 100 + (0 if is_round else generator.randint(0, 9) / 1000)
            for measure, low, high in (
                ("recall", 50, 99),
                ("fpr", 0, 40),
                ("precision", 30, 99),
                ("alarm_rate", 0, 60),
            )
        }
        limits = {measure: round(bound, 3) for measure, bound in limits.items()}
        prices = {"fn": generator.choice([1, 3, 10, 250]), "fp": generator.choice([0, 0.1, 1, 2])}
        prices |= {"tp": generator.choice([0, 0, -2]), "tn": 0}
        texts = {
            "cost": "cost " + " ".join(f"{cell}={price}" for cell, price in prices.items()),
            "recall": f"recall >= {limits['recall']}",
            "fpr": f"fpr <= {limits['fpr']}",
            "precision": f"precision >= {limits['precision']}",
            "alarm_rate": f"alarms <= {100 * limits['alarm_rate']:.1f}%",
            "band": f"recall >= {limits['recall']}, fpr <= {limits['fpr']}",
        }
        measure = generator.choice(["f1", "youden", "mcc", "accuracy"])
        for rule, text in (texts | {measure: f"max {measure}"}).items():
            keeps_rate = is_round and rule in ("precision", "alarm_rate")
            prevalence = None if keeps_rate else generator.choice([None, None, 0.02, 0.5])
            fields = [("#prevalence", f"{100 * prevalence:g}" if prevalence else "")]
            if rule == "cost":
                fields += [(f"[data-price={cell}]", str(price)) for cell, price in prices.items()]
            for limited in {"band": ["recall", "fpr"]}.get(rule, limits.keys() & {rule}):
                fields.append((f"[data-limit={limited}]", f"{100 * limits[limited]:.1f}"))
            yield {"rule": rule, "fields": fields, "prevalence": prevalence}, text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["isotonic", "incomplete", "unsplit", "rare", "many", "marker", "rating"])
def test_every_rule_goes_where_the_library_does(named_report, show, name):
    subject, path = named_report(name)
    splits = {"scores": subject}
    if name in MODELS:
        parts = ("train", "out-of-fold") if name == "unsplit" else subject.parts
        splits = {each: subject.scores(each) for each in parts}
    lead = splits.get("validation", splits.get("out-of-fold", subject))
    changes, rules = zip(*random_rules(random.Random(name), is_round=name == "many"), strict=True)
    script = """changes => changes.map(({rule, fields}) => {
        for (const [selector, value] of [...fields, ["#rule", rule]]) {
            const field = document.querySelector(selector);
            field.value = value;
            field.dispatchEvent(new Event("change"));
        }
        const cells = document.querySelectorAll("#figures .counts dd");
        const counts = [...cells].map(each => Number(each.textContent.replaceAll(",", "")));
        return [counts, document.getElementById("remark").textContent];
    })"""
    found = show(path).evaluate(script, changes)
    for change, rule, (shown, remark) in zip(changes, rules, found, strict=True):
        try:
            choice = lead.choose(rule, prevalence=change["prevalence"])
        except od.RuleError:
            assert "so this is the report's threshold" in remark, rule
            continue
        assert "may find a better one" not in remark
        expected = []
        for scores in splits.values():
            line = labelled_of(scores).review_threshold(choice) or labelled_of(scores).threshold(choice)
            alarms = scores.counts(choice)
            seen = labelled_of(scores).swept.counts(labelled_of(scores).swept.stop(line.cut))
            expected += [alarms.tp, alarms.fp, seen.tp - alarms.tp, seen.fp - alarms.fp, seen.fn, seen.tn]
        assert shown == expected, rule


def test_without_validation_rows_the_answer_is_of_the_fit_and_prices_go_where_decide_does(opened):
    model, page = opened("unsplit")
    assert "on the rows it was fitted to" in page.text(".headline")
    page.fill("[data-price=fn]", "7")
    choice = model.decide("cost fn=7 fp=1").choice
    assert counts(page, "out-of-fold") == choice.counts
    assert page.text(".card b") == str(model.scores("train").counts(choice).tp)


def test_a_rule_that_has_only_fitted_rows_says_so(show, tmp_path, monkeypatch):
    monkeypatch.setattr("oddsmith.present.evidence._MOST_TO_REFIT", 0)
    MODELS["unsplit"]().report(tmp_path / "page.html")
    page = show(tmp_path / "page.html")
    page.fill("#rule", "f1")
    assert page.count("[name=split]") == 0
    assert "The model has seen these rows" in page.text("#remark")


def test_a_limit_that_the_page_cannot_settle_exactly_says_so(named_report, show):
    page = show(named_report("many")[1])
    page.fill("#rule", "recall")
    page.fill("[data-limit=recall]", "91.37")
    assert "may find a better one" in page.text("#remark")
    tp, fn = counts(page, "scores", ["tp", "fn"])
    assert 0.9137 <= tp / (tp + fn) < 0.92
    data = json.loads(page.each("#report-data", "each => each.textContent")[0])
    caught = np.array(data["explorer"]["splits"][0]["columns"]["tp"])
    assert tp == caught[caught >= 0.9137 * (tp + fn)].min()


@pytest.mark.parametrize("labels", [[1, 1, 1, 1], [1, 1, 0, 0] * 30], ids=["one label", "backwards"])
def test_where_the_library_would_refuse_a_rule_the_page_offers_none(show, tmp_path, labels):
    od.scores(labels, probability=[0.1, 0.2, 0.7, 0.8] * (len(labels) // 4), event=1).report(
        tmp_path / "page.html"
    )
    page = show(tmp_path / "page.html")
    page.fill("[data-price=fn]", "10")
    page.click("#banded")
    assert page.each("#rule option", "each => each.value") == ["own", "hand"]
    assert page.value("#typed") == "0.5"
    assert "NaN" not in page.text("main")
