"""The console and the contract's browser, in headless Chromium against a real service."""

import math
import re
import shutil
from dataclasses import replace
from decimal import Decimal

import pytest
from helpers.harness import Server, variant_files, wait_for, write_files
from helpers.screen import KEY, Screen
from playwright.sync_api import expect, sync_playwright

import acsrisk

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
STEMI = acsrisk.DEMO_MODELS / "stemi-30d" / "1"
MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b>'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, demo_server):
    """Opens a page. Afterwards, holds it to what every page promises."""
    screens = []

    def open_page(model=None, path="", server=demo_server, **options):
        screen = Screen(browser.new_context(**options), server)
        screens.append(screen)
        if path is not None:
            screen.page.goto(screen.origin + path)
        if model:
            screen.choose(model)
        return screen

    yield open_page
    for screen in screens:
        context = screen.page.context
        stored = context.storage_state(indexed_db=True)
        in_session = screen.page.evaluate("sessionStorage.length")
        context.close()
        assert (stored, in_session) == ({"cookies": [], "origins": []}, 0)
        assert screen.complaints == []
        bare = re.compile(re.escape(screen.origin) + r"[\w/.-]*(\?version=\d+)?")
        assert [r.url for r in screen.requests if not bare.fullmatch(r.url) or KEY in r.url] == []


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A service that needs a key, with a bundle whose every label is markup."""
    folder, store = tmp_path_factory.mktemp("guarded"), tmp_path_factory.mktemp("store")
    spec = acsrisk.load(STEMI).predictor.spec

    def marked(items, **more):
        return tuple(replace(item, label=MARKUP + item.name, **more) for item in items)

    hostile = replace(
        spec,
        title=MARKUP,
        intended_use=MARKUP,
        data_credit=MARKUP,
        features=marked(spec.features, group=MARKUP),
        outcomes=marked(spec.outcomes),
        interventions=marked(spec.interventions),
    )
    write_files(store / "markup" / "1", variant_files(STEMI, spec=hostile, notes=(MARKUP,)))
    write_files(store / "moving" / "1", variant_files(STEMI))
    options = ("--models", store, "--workers", 1, "--poll-seconds", 0.05)
    with Server(folder, *options, env={"ACSRISK_API_KEYS": KEY}) as server:
        server.store = store
        yield server


def number(text):
    return Decimal(re.search(r"[-+]?[\d.]+", text.replace("\N{MINUS SIGN}", "-"))[0])


def assert_shows(text, share):
    """`text` is `share` in percent, rounded to at least one decimal."""
    shown = number(text)
    decimals = -shown.as_tuple().exponent
    assert decimals >= 1
    assert float(shown) == pytest.approx(share * 100, abs=0.5001 * 10**-decimals)


def assert_risks(screen, answer):
    rows = screen.find("li.risk-row").all()
    for row, outcome in zip(rows, answer["outcomes"], strict=True):
        assert_shows(row.locator(".figure").inner_text(), outcome["risk"])
        assert f"Threshold {outcome['threshold'] * 100:g}%" in row.inner_text()
        assert ("High risk" in row.inner_text()) == outcome["highRisk"]


def assert_waterfall(screen, answer):
    screen.find("#waterfall .total.patient").wait_for()
    base, *steps, total = screen.find("#waterfall .figure").all_inner_texts()
    assert_shows(base, answer["baseRisk"])
    assert_shows(total, answer["risk"])
    assert number(base) + sum(map(number, steps)) == number(total)
    names = screen.find("#waterfall [data-feature]").evaluate_all(
        "rows => rows.map(row => row.dataset.feature)"
    )
    assert len(names) >= 5
    for name, step, line in zip(names, steps, answer["attributions"], strict=False):
        assert name == line["feature"]
        assert_shows(step, line["contribution"])


def assert_interventions(screen, answer):
    assert screen.find("[data-intervention]").count() == len(answer["scenarios"]) > 0
    for scenario in answer["scenarios"]:
        article = screen.find(f'[data-intervention="{scenario["name"]}"]')
        is_association = scenario["evidence"] == "ASSOCIATION"
        assert ("not the effect of treating" in article.inner_text()) == is_association
        covered = {outcome["name"]: outcome for outcome in scenario["outcomes"]}
        for before in answer["outcomes"]:
            cells = article.locator(f'[data-outcome="{before["name"]}"] td').all_inner_texts()
            assert_shows(cells[0], before["risk"])
            if not (after := covered.get(before["name"])):
                assert cells[1:] == ["Not covered by the source"]
                continue
            assert_shows(cells[1], after["risk"])
            assert ("high" in cells[1]) == after["highRisk"]
            assert_shows(cells[2], after["riskDifference"])
            if bounds := after.get("riskDifferenceInterval"):
                lower, upper = re.search(r"interval (\S+) to (\S+)", cells[2]).groups()
                assert_shows(lower, bounds["lower"])
                assert_shows(upper, bounds["upper"])
            needed = after.get("numberNeededToTreat")
            shown = str(math.ceil(needed)) if needed else "—"
            assert cells[3:] == ([] if is_association else [shown])
    assert screen.find(".skipped li").count() == len(answer["notApplicable"])


@pytest.mark.parametrize("model", ["acs-mace", "stemi-30d", "chd-horizon"])
def test_a_demo_shows_the_numbers_of_the_api(visit, model):
    screen = visit(model)
    card = screen.api(model)
    patient, outcome = card["example"], card["outcomes"][-1]["name"]
    groups = list(dict.fromkeys(feature["group"] for feature in card["features"]))
    assert screen.find("legend").all_inner_texts() == groups
    values = screen.find(".controls > :first-child").evaluate_all("all => all.map(c => c.value)")
    assert values == [""] * len(patient)
    assert not re.search(r"[\[\]{}*]", screen.find("#fields").inner_text())

    screen.calculate_example()
    assert screen.posts()[0].post_data_json["features"] == patient
    expect(screen.find("#risks")).to_contain_text("Example patient.")
    low_evidence = sum(outcome["lowEvidence"] for outcome in card["outcomes"])
    assert screen.find("#risks .tag", has_text="Low evidence").count() == low_evidence
    assert_risks(screen, screen.api(model, "predictions", features=patient))
    assert_interventions(screen, screen.api(model, "scenarios", features=patient))
    assert_waterfall(screen, screen.api(model, "attributions", features=patient))
    expect(screen.find("#waterfall")).to_contain_text("compared with a typical patient")

    if len(card["outcomes"]) > 1:
        screen.find("#outcome").select_option(outcome)
    screen.find("#reference").select_option("COHORT")
    answer = screen.api(
        model, "attributions", features=patient, outcome=outcome, reference="COHORT"
    )
    assert_waterfall(screen, answer)
    expect(screen.find("#waterfall")).to_contain_text("invented patients who resemble")

    screen.find("#waterfall button").first.click()
    expect(screen.find("#dependence")).to_contain_text("not the effect of treating")
    axes = [{"feature": answer["attributions"][0]["feature"]}]
    curve = screen.api(model, "dependence", features=patient, axes=axes)["curves"][-1]
    shown = screen.find("#dependence :is(td, .figure)").all_text_contents()
    for text, risk in zip(shown, curve["risks"], strict=True):
        assert_shows(text, risk)
    assert all(request.url.endswith("?version=1") for request in screen.posts())


def test_the_risk_after_an_intervention_is_explained_where_it_is_covered(visit):
    screen = visit("chd-horizon")
    screen.calculate_example()
    assert screen.find("#scenario option").all_inner_texts() == ["None"]
    screen.find("#outcome").select_option("death24m")
    screen.find("#scenario").select_option("ldlLowering")
    expect(screen.find("#waterfall")).to_contain_text("published effect")
    answer = screen.api("chd-horizon", "attributions", **screen.posts()[-1].post_data_json)
    assert_shows(screen.find("#waterfall .patient .figure").inner_text(), answer["risk"])
    assert answer["scenario"]["name"] == "ldlLowering"


def test_blanks_units_and_caveats_on_screen_and_on_paper(visit):
    screen = visit("chd-horizon")
    card = screen.api("chd-horizon")
    screen.alter("attributions", converged=False)
    screen.find("#example").click()
    screen.input("albumin").fill(" ")
    screen.input("currentSmoker").select_option(label="Not measured")
    screen.input("age").fill("93")
    screen.page.get_by_label("Unit of Creatinine").select_option("umol/L")
    expect(screen.input("creatinine")).to_have_value("")
    expect(screen.field("creatinine")).to_contain_text("0.1 to 25 mg/dL once converted")
    screen.input("creatinine").fill("176,8")
    screen.calculate()

    features = card["example"] | {"age": 93, "creatinine": 176.8}
    del features["albumin"], features["currentSmoker"]
    body = {"features": features, "units": {"creatinine": "umol/L"}}
    assert screen.posts()[0].post_data_json == body
    assert_risks(screen, screen.api("chd-horizon", "predictions", **body))
    expect(screen.field("creatinine")).to_contain_text("Converted to 2 mg/dL")
    expect(screen.field("albumin")).to_contain_text("Not measured. Likeliest:")
    for caveat in ("Edited example", "2 values not measured", "93 years is outside the training"):
        expect(screen.find("#risks")).to_contain_text(caveat)
    expect(screen.find(".skipped")).to_contain_text("“Smokes now”, which was not measured")
    expect(screen.find("#waterfall")).to_contain_text("did not converge")
    screen.find("#feature").select_option("creatinine")
    expect(screen.find("#dependence")).to_contain_text("as entered: 2 mg/dL")

    screen.page.emulate_media(media="print")
    paper = screen.find("body").inner_text()
    for text in (card["intendedUse"], "chd-horizon, version 1", "176.8 µmol/L (2 mg/dL)", "NNT"):
        assert text in paper
    assert "Calculate risk" not in paper
    assert screen.find("#inputs dd:visible").count() == len(card["features"])
    assert screen.find("#inputs dd", has_text="not measured").count() == 2

    screen.page.emulate_media(media="screen")
    screen.input("age").fill("60")
    expect(screen.field("albumin")).not_to_contain_text("Likeliest")
    screen.page.emulate_media(media="print")
    paper = screen.find("body").inner_text()
    assert "No results" in paper and "%" not in paper


def test_errors_stand_beside_their_fields(visit):
    screen = visit("stemi-30d")
    screen.submit()
    expect(screen.field("age")).to_contain_text("This is required")
    expect(screen.find("#status")).to_contain_text("say little about this patient")

    screen.find("#example").click()
    screen.input("systolicBp").fill("1,500")
    screen.input("heartRate").fill("7o")
    screen.submit()
    expect(screen.field("systolicBp")).to_contain_text("Type 1500 or 1.5")
    expect(screen.field("heartRate")).to_contain_text("Type one number")
    expect(screen.input("systolicBp")).to_be_focused()
    assert len(screen.posts()) == 1

    screen.input("systolicBp").fill("400")
    screen.input("heartRate").fill("70")
    screen.input("killipClass").select_option("")
    screen.submit()
    expect(screen.input("systolicBp")).to_have_accessible_description(
        re.compile("400 mmHg is outside the valid range, 20 to 300 mmHg")
    )
    expect(screen.input("killipClass")).to_be_focused()
    assert screen.find("[aria-invalid=true]").count() == 2
    expect(screen.find("#results")).to_be_empty()


def test_numbers_are_read_and_shown_without_guessing(visit):
    page = visit(path="docs").page

    def results(module, function, cases):
        script = f"""async (cases) => {{
            const module = await import("./static/{module}.js");
            return cases.map((given) => module.{function}(...[given].flat())); }}"""
        return page.evaluate(script, list(cases))

    read = {"1,5": 1.5, "0,125": 0.125, " 63 ": 63, "0": 0, ".5": 0.5, "\uff16\uff13": 63}
    assert results("typing", "parseNumber", read) == [{"value": v} for v in read.values()]
    refused = ["1,500", "1.500,5", "1 500", "1e3", "0x10", "10²", "<5", "5 mg", "-", "9" * 400]
    assert all(set(result) == {"error"} for result in results("typing", "parseNumber", refused))
    risks = {
        (0.4337, 0.2): "43.4%",
        (0.00042, 0.2): "0.042%",
        (1e-9, 0.2): "<0.001%",
        (0.99999, 0.2): ">99.9%",
        (0.05699, 0.057): "5.699%",
        (0.057, 0.057): "5.7%",
        (0.07412, 0.0741): "7.41%",
    }
    assert results("numbers", "percentBeside", map(list, risks)) == list(risks.values())
    units = {
        "a": "years",
        "mm[Hg]": "mmHg",
        "{leads}": "leads",
        "10*9/L": "\N{MULTIPLICATION SIGN}10⁹/L",
        "umol/L": "µmol/L",
        "U/L": "U/L",
        "kg/m2": "kg/m²",
        "mL/min/{1.73_m2}": "mL/min/1.73 m2",
        "furlong": "furlong",
    }
    assert results("units", "readableUnit", units) == list(units.values())


def test_results_go_when_they_might_not_belong_to_the_form(visit):
    screen = visit("stemi-30d")
    results = screen.find("#results")
    for change in (
        lambda: screen.input("age").press("1"),
        lambda: screen.input("sex").select_option("male"),
        lambda: screen.page.get_by_label("Unit of Weight").select_option("[lb_av]"),
        screen.find("#clear").click,
        lambda: screen.choose("acs-mace"),
    ):
        screen.calculate_example()
        change()
        expect(results).to_be_empty()

    screen.calculate_example()
    screen.page.route("**/dependence*", lambda route: route.abort())
    screen.find("#waterfall button").first.click()
    expect(screen.find("#problem")).to_contain_text("did not answer")
    expect(results).to_be_empty()


def test_a_slow_answer_never_replaces_a_later_one(visit):
    screen = visit("stemi-30d")
    patient = screen.api("stemi-30d")["example"] | {"age": 85}
    screen.find("#example").click()
    release = screen.hold("scenarios")
    with screen.page.expect_request("**/scenarios*"):
        screen.submit()
    screen.input("age").fill("85")
    screen.calculate()
    release()
    assert_risks(screen, screen.api("stemi-30d", "predictions", features=patient))

    release = screen.hold("attributions")
    screen.find("#reference").select_option("COHORT")
    expect(screen.find("#waterfall .figure")).to_have_count(0)
    screen.find("#reference").select_option("TYPICAL")
    screen.find("#waterfall .total.patient").wait_for()
    release()
    assert_waterfall(screen, screen.api("stemi-30d", "attributions", features=patient))

    release = screen.hold("scenarios")
    with screen.page.expect_request("**/scenarios*"):
        screen.submit()
    screen.input("age").fill("40")
    release()
    expect(screen.find("#results")).to_be_empty()

    release = screen.hold("models/acs-mace")
    screen.find("#model").select_option("acs-mace")
    screen.choose("chd-horizon")
    release()
    expect(screen.find(".identity")).to_contain_text("chd-horizon")


def test_the_key_is_asked_for_and_forgotten(visit, guarded):
    screen = visit(server=guarded)
    screen.give_key("another")
    expect(screen.find("dialog")).to_contain_text("not accepted")
    screen.page.keyboard.press("Escape")
    expect(screen.find("#problem")).to_contain_text("needs an API key")
    screen.page.get_by_role("button", name="Try again").click()
    screen.give_key()
    screen.calculate_example()
    assert KEY not in screen.page.content()
    screen.page.reload()
    expect(screen.page.get_by_label("API key", exact=True)).to_have_value("")


def test_labels_stay_text(visit, guarded):
    screen = visit(server=guarded)
    screen.give_key()
    screen.find("#example").click()
    screen.input("weight").fill("")
    screen.calculate()
    screen.find("#feature").select_option("age")
    places = "h1, legend, #risks, #waterfall, #dependence svg, #interventions, #inputs, #provenance"
    for place in places.split(", "):
        expect(screen.find(place)).to_contain_text(MARKUP)
    assert screen.find("main img").count() == 0


def test_a_screen_keeps_to_its_version_and_says_when_it_has_gone(visit, guarded):
    def versions():
        models = guarded.call("/api/v1/models", headers={"X-API-Key": KEY}).json["models"]
        return {entry["version"]: entry["state"] for entry in models[1]["versions"]}

    screen = visit(server=guarded)
    screen.give_key()
    screen.choose("moving")
    write_files(guarded.store / "moving" / "2", variant_files(STEMI, 0.9))
    wait_for(lambda: versions().get(2) == "DEFAULT")
    model = acsrisk.load(STEMI)
    risk = model.predict(model.card()["example"])["outcomes"][0]["risk"]
    screen.calculate_example()
    assert_shows(screen.find("#risks .figure").inner_text(), risk)
    expect(screen.find("#risks")).to_contain_text("default is now version 2")

    shutil.rmtree(guarded.store / "moving" / "1")
    wait_for(lambda: 1 not in versions())
    screen.submit()
    expect(screen.find("#problem")).to_contain_text("moving, version 1 is no longer available")
    expect(screen.find("#results")).to_be_empty()
    screen.find("#problem button").click()
    expect(screen.find(".identity")).to_have_text("moving, version 2")
    screen.calculate_example()
    assert_shows(screen.find("#risks .figure").inner_text(), risk * 0.9)


def test_the_keyboard_is_enough(visit):
    screen = visit()
    keyboard, patient = screen.page.keyboard, screen.api("stemi-30d")["example"]

    def tab_to(target):
        for _ in range(6):
            keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {target}")

    screen.find("#fields legend").first.wait_for()
    tab_to(screen.find("#model"))
    keyboard.press("End")
    expect(screen.find(".identity")).to_contain_text("stemi-30d")
    for name, value in patient.items():
        tab_to(screen.input(name))
        keyboard.type(str(value))
    tab_to(screen.find("[type=submit]"))
    keyboard.press("Enter")
    expect(screen.find("#risks-heading")).to_be_focused()
    expect(screen.page.get_by_role("status")).to_have_text("The results are ready.")
    assert screen.posts()[0].post_data_json["features"] == patient
    assert screen.find(".notice.example").count() == 0
    tab_to(screen.find("#waterfall button").first)
    keyboard.press("Enter")
    expect(screen.find("#dependence h3")).to_be_in_viewport()


def test_a_contradiction_stands_beside_both_fields_in_their_labels(visit):
    screen = visit("chd-horizon")
    screen.find("#example").click()
    screen.input("systolicBp").fill("80")
    screen.input("diastolicBp").fill("140")
    screen.submit()
    for name in ("systolicBp", "diastolicBp"):
        expect(screen.field(name)).to_contain_text("pressure” must be above “Diastolic pressure”.")


def test_it_fits_a_tablet(visit):
    screen = visit("chd-horizon", has_touch=True, viewport={"width": 768, "height": 1024})
    screen.calculate_example()
    expect(screen.find("#risks")).to_be_in_viewport()
    model = acsrisk.load(acsrisk.DEMO_MODELS / "chd-horizon")
    lines = model.attributions(model.card()["example"])["attributions"]
    largest = next(line["feature"] for line in lines if "numericValue" in line)
    screen.find(f'#waterfall [data-feature="{largest}"] button').tap()
    screen.find("#dependence svg").wait_for()
    screen.find("#provenance summary").tap()
    for width in (768, 1024):
        screen.page.set_viewport_size({"width": width, "height": 900})
        assert screen.page.evaluate("document.documentElement.scrollWidth") <= width
        sides = screen.find(":is(button, input, select, summary, a):visible").evaluate_all(
            "all => all.flatMap(node => [node.offsetWidth, node.offsetHeight])"
        )
        assert min(sides) >= 44


def test_both_pages_work_behind_a_path_prefix(visit):
    screen = visit(path=None)
    prefix = screen.origin + "cardiology/risk/"

    def proxy(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace(prefix, screen.origin)))

    screen.page.route(prefix + "**", proxy)
    screen.page.goto(prefix)
    screen.calculate_example()
    screen.page.get_by_role("link", name="API reference").click()
    screen.find("#operation-predict").wait_for()
    assert all(request.url.startswith(prefix) for request in screen.requests)


def test_docs_show_the_contract_and_send_its_examples(visit):
    screen = visit(path="docs", viewport={"width": 768, "height": 1024})
    contract = screen.server.call("/openapi.json").json
    operations = [o for methods in contract["paths"].values() for o in methods.values()]
    expect(screen.find(".operation")).to_have_count(len(operations))
    assert screen.find(".schema h3").count() == len(contract["components"]["schemas"])
    broken = "links => links.map(link => link.hash).filter(hash => !document.querySelector(hash))"
    assert screen.find('a[href^="#"]').evaluate_all(broken) == []
    for operation in operations:
        section = screen.find(f"#operation-{operation['operationId']}")
        section.locator("summary").click()
        section.get_by_role("button", name="Send").click()
        expect(section.get_by_role("status")).to_have_text("Status 200")
    assert screen.page.evaluate("document.documentElement.scrollWidth") <= 768

    section = screen.find("#operation-predict")
    section.get_by_label("version").fill("9")
    expect(section.locator("pre")).to_have_count(0)
    section.get_by_role("button", name="Send").click()
    expect(section.locator("pre")).to_contain_text("VERSION_NOT_FOUND")


@pytest.mark.parametrize("path", ["/", "/docs", "/static/console.js", "/static/favicon.svg"])
def test_pages_need_no_key_and_carry_the_policy(guarded, path):
    reply = guarded.call(path)
    policy = reply.headers["Content-Security-Policy"]
    assert (reply.status, reply.headers.get_all("Cache-Control")) == (200, ["no-store"])
    assert "default-src 'none'" in policy and "require-trusted-types-for 'script'" in policy
    assert not re.search(r"unsafe|\*|:", policy)
